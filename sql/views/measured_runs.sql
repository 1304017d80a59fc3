CREATE OR REPLACE VIEW measured_runs AS
WITH measured AS (
    SELECT DISTINCT run_id, feature_set_id FROM run_metrics
),

all_runs AS (
    SELECT run_id, name, version, created_at, false AS pruned FROM runs
    UNION ALL
    SELECT id, name, version, created_at, true FROM pruned_versions WHERE kind = 'runs'
),

all_feature_sets AS (
    SELECT feature_set_id, name || ':' || version AS features FROM feature_sets
    UNION ALL
    SELECT id, name || ':' || version FROM pruned_versions WHERE kind = 'feature_sets'
)

SELECT
    name AS name,
    version AS version,
    features AS features,
    run_id AS run_id,
    feature_set_id AS feature_set_id,
    created_at AS created_at,
    pruned AS pruned
FROM measured
JOIN all_runs USING (run_id)
JOIN all_feature_sets USING (feature_set_id);

COMMENT ON VIEW measured_runs IS 'The names behind run_metrics, pruned or not. Join it USING (run_id, feature_set_id)';
COMMENT ON COLUMN measured_runs.name IS 'The run''s name';
COMMENT ON COLUMN measured_runs.version IS 'The run''s version';
COMMENT ON COLUMN measured_runs.features IS 'The feature set under which it was measured, as name:version';
COMMENT ON COLUMN measured_runs.run_id IS 'The run';
COMMENT ON COLUMN measured_runs.feature_set_id IS 'That feature set''s id';
COMMENT ON COLUMN measured_runs.created_at IS 'When the run was made, in UTC';
COMMENT ON COLUMN measured_runs.pruned IS 'Whether the run and its lists have been removed';
