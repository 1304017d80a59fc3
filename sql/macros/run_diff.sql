CREATE OR REPLACE MACRO run_diff(old_run, new_run) AS TABLE
WITH checked AS MATERIALIZED (
    SELECT
        CASE
            WHEN (old_run IS NULL) <> (new_run IS NULL) THEN error('run_diff needs two run_id values, got one NULL')
            ELSE old_run
        END AS old_id,
        new_run AS new_id
),

pairs AS (
    SELECT
        coalesce(later.user_id, earlier.user_id) AS user_id,
        coalesce(later.item_id, earlier.item_id) AS item_id,
        earlier.rank AS old_rank,
        later.rank AS new_rank
    FROM version_rows('results', (SELECT old_id FROM checked)) AS earlier
    FULL JOIN version_rows('results', (SELECT new_id FROM checked)) AS later
        ON later.user_id IS NOT DISTINCT FROM earlier.user_id AND later.item_id = earlier.item_id
    WHERE earlier.rank IS DISTINCT FROM later.rank
)

SELECT
    CASE WHEN list_key IS NULL THEN user_id END AS user_id,
    user_key,
    CASE WHEN old_rank IS NULL THEN 'came' WHEN new_rank IS NULL THEN 'went' ELSE 'moved' END AS change,
    item_id,
    item_key,
    title,
    old_rank,
    new_rank,
    list_key
FROM pairs JOIN items USING (item_id) LEFT JOIN users USING (user_id) LEFT JOIN list_keys ON key_id = user_id
ORDER BY pairs.user_id, new_rank NULLS LAST, old_rank;

COMMENT ON MACRO TABLE run_diff IS 'What came, went and moved between two versions, given by run_id';
