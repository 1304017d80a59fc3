CREATE OR REPLACE MACRO merged_into(for_run) AS TABLE
SELECT user_id AS user_id, max(run_id) AS run_id
FROM merged_lists
WHERE lineage_id = (SELECT lineage_id FROM runs WHERE run_id = (FROM require_run(for_run))) AND run_id <= for_run
GROUP BY user_id;

COMMENT ON MACRO TABLE merged_into IS 'The users whose list in a version is from a merge, each with the run that made it';
