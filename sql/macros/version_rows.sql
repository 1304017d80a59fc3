CREATE OR REPLACE MACRO version_rows(table_name, for_run) AS TABLE
WITH whole AS (
    SELECT coalesce(base_run_id, run_id) AS base FROM runs WHERE run_id = (FROM require_run(for_run))
),

merged AS (
    FROM merged_into(for_run)
)

FROM (FROM query_table(table_name) WHERE run_id = (SELECT base FROM whole)) ANTI JOIN merged USING (user_id)
UNION ALL
FROM query_table(table_name) SEMI JOIN merged USING (run_id, user_id);

COMMENT ON MACRO TABLE version_rows IS 'A version''s rows of results, run_lists or run_exclusions, whichever runs made them';
