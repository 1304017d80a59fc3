CREATE OR REPLACE VIEW publication_history AS
WITH newest_metrics AS (
    FROM run_metrics SEMI JOIN latest_measurements AS latest
        ON latest.run_id = run_metrics.run_id
        AND latest.feature_set_id = run_metrics.feature_set_id
        AND latest.measurement_id IS NOT DISTINCT FROM run_metrics.measurement_id
        AND latest.part IS NOT DISTINCT FROM run_metrics.part
),

periods AS (
    SELECT *, lead(published_at) OVER (PARTITION BY name ORDER BY publication_id) AS served_until
    FROM publications
)

SELECT
    name AS name,
    version AS version,
    run_id AS run_id,
    published_at AS published_at,
    served_until AS served_until,
    periods.lists AS lists,
    items AS items,
    relaxed_lists AS relaxed_lists,
    churn AS churn,
    score_kept AS score_kept,
    ild AS ild,
    ilmd AS ilmd,
    near_duplicates AS near_duplicates,
    ndcg AS ndcg,
    catalogue_coverage AS catalogue_coverage,
    gini AS gini
FROM periods LEFT JOIN newest_metrics USING (run_id)
WHERE withdrawn IS NOT true
ORDER BY publication_id;

COMMENT ON VIEW publication_history IS 'Each published version''s size, churn and metrics, as in latest_measurements. It outlives prune';
COMMENT ON COLUMN publication_history.name IS 'The list''s name';
COMMENT ON COLUMN publication_history.version IS 'The version';
COMMENT ON COLUMN publication_history.run_id IS 'Its run';
COMMENT ON COLUMN publication_history.published_at IS 'When it was published, in UTC';
COMMENT ON COLUMN publication_history.served_until IS 'When it was replaced or unpublished; NULL while it is served';
COMMENT ON COLUMN publication_history.lists IS 'How many lists it has';
COMMENT ON COLUMN publication_history.items IS 'How many rows they have';
COMMENT ON COLUMN publication_history.relaxed_lists IS 'How many of the lists dropped a rule';
COMMENT ON COLUMN publication_history.churn IS 'The share of its rows whose item was not in that list just before';
COMMENT ON COLUMN publication_history.score_kept IS 'As in run_metrics; NULL, like the rest, until it is evaluated';
COMMENT ON COLUMN publication_history.ild IS 'As in run_metrics';
COMMENT ON COLUMN publication_history.ilmd IS 'As in run_metrics';
COMMENT ON COLUMN publication_history.near_duplicates IS 'As in run_metrics';
COMMENT ON COLUMN publication_history.ndcg IS 'As in run_metrics';
COMMENT ON COLUMN publication_history.catalogue_coverage IS 'As in run_metrics';
COMMENT ON COLUMN publication_history.gini IS 'As in run_metrics';
