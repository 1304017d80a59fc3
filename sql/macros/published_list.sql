CREATE OR REPLACE MACRO published_list(list_name, for_owner, is_keyed) AS TABLE
-- It reads the internal tables, in which a filter on the integer id skips most row groups.
WITH requested AS (
    SELECT
        CASE
            WHEN is_keyed OR NOT EXISTS (FROM divsvc_internal.users) THEN as_integer
            ELSE (SELECT user_id FROM divsvc_internal.users WHERE user_key = as_text)
        END AS owner
    FROM read_id(for_owner)
),

served AS MATERIALIZED (
    SELECT run_id AS newest, coalesce(base_run_id, run_id) AS base, lineage_id AS lineage, owner
    FROM runs, requested
    WHERE run_id = (SELECT run_id FROM published_runs WHERE name = list_name) AND (keyed_by IS NOT NULL) = is_keyed
),

source AS MATERIALIZED (
    SELECT coalesce(max(run_id), any_value(base)) AS run, any_value(owner) AS id
    FROM served LEFT JOIN divsvc_internal.merged_lists ON lineage_id = lineage AND user_id = owner AND run_id <= newest
),

-- Two plain filters skip far more of the table than one with OR.
selected AS (
    FROM divsvc_internal.results WHERE run_id = (SELECT run FROM source) AND user_id = (SELECT id FROM source)
    UNION ALL
    FROM divsvc_internal.results WHERE run_id = (SELECT run FROM source) AND user_id IS NULL
)

SELECT
    rank,
    divsvc_internal.external_item_id(items.item_id, item_key) AS item_id,
    item_key,
    title,
    genres,
    score,
    pool_rank,
    run_id
FROM selected JOIN divsvc_internal.items USING (item_id)
ORDER BY rank;

COMMENT ON MACRO TABLE published_list IS 'What user_list and key_list give, by a user_id or a key_id';
