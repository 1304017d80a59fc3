CREATE OR REPLACE VIEW published_runs AS
SELECT
    name AS name,
    arg_max(version, publication_id) AS version,
    arg_max(run_id, publication_id) AS run_id,
    arg_max(published_at, publication_id) AS published_at
FROM publications
GROUP BY name
HAVING arg_max(withdrawn IS NOT true, publication_id);

COMMENT ON VIEW published_runs IS 'The run that each name serves now';
COMMENT ON COLUMN published_runs.name IS 'The name';
COMMENT ON COLUMN published_runs.version IS 'The version served';
COMMENT ON COLUMN published_runs.run_id IS 'Its run';
COMMENT ON COLUMN published_runs.published_at IS 'Since when, in UTC';
