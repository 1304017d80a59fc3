CREATE OR REPLACE VIEW served_rows AS
WITH published AS (
    SELECT runs.name, runs.version, keyed_by, run_id AS newest, coalesce(base_run_id, run_id) AS base, lineage_id
    FROM published_runs JOIN runs USING (run_id)
),

merged AS NOT MATERIALIZED (
    SELECT name, version, keyed_by, user_id, max(run_id) AS run_id
    FROM published JOIN merged_lists USING (lineage_id)
    WHERE run_id <= newest
    GROUP BY ALL
),

served AS (
    SELECT name, version, keyed_by, results.*
    FROM published JOIN results ON run_id = base
    ANTI JOIN merged USING (name, user_id)
    UNION ALL
    SELECT name, version, keyed_by, results.*
    FROM merged JOIN results USING (run_id, user_id)
)

SELECT
    name AS name,
    version AS version,
    keyed_by AS keyed_by,
    run_id AS run_id,
    user_id AS owner_id,
    rank AS rank,
    item_id AS item_id,
    score AS score,
    pool_rank AS pool_rank
FROM served;

COMMENT ON VIEW served_rows IS 'The rows behind current_results and current_keyed_results';
COMMENT ON COLUMN served_rows.name IS 'The list''s name';
COMMENT ON COLUMN served_rows.version IS 'The version served';
COMMENT ON COLUMN served_rows.keyed_by IS 'What each list is for; NULL for users';
COMMENT ON COLUMN served_rows.run_id IS 'The run that made the row';
COMMENT ON COLUMN served_rows.owner_id IS 'A user_id or a key_id; NULL in a list meant for everyone';
COMMENT ON COLUMN served_rows.rank IS 'The place in the list, from 1';
COMMENT ON COLUMN served_rows.item_id IS 'The item';
COMMENT ON COLUMN served_rows.score IS 'The ranker''s own score';
COMMENT ON COLUMN served_rows.pool_rank IS 'The item''s place in its pool';
