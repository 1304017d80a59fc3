CREATE OR REPLACE MACRO require_run(for_run) AS TABLE
SELECT
    CASE
        WHEN for_run IS NULL OR EXISTS (FROM runs WHERE run_id = for_run AND remnant IS NOT true) THEN for_run::INTEGER
        WHEN EXISTS (FROM runs WHERE run_id = for_run)
            OR EXISTS (FROM pruned_versions WHERE kind = 'runs' AND id = for_run)
            THEN error(concat('run_id ', for_run, ' was pruned; see the table runs for the stored ones'))
        ELSE error(concat('there is no run with run_id ', for_run, '; see the table runs for the stored ones'))
    END AS run_id;

COMMENT ON MACRO TABLE require_run IS 'The given run_id. A missing or pruned run is an error';
