CREATE OR REPLACE VIEW latest_measurements AS
SELECT run_id AS run_id, measurement_id AS measurement_id, feature_set_id AS feature_set_id, part AS part
FROM run_metrics
WHERE run_id IS NOT NULL AND is_partial IS NOT true
QUALIFY row_number() OVER (
    PARTITION BY run_id
    ORDER BY
        has_default_settings IS NOT false DESC,
        ndcg IS NOT NULL DESC,
        measured_at DESC NULLS LAST,
        feature_set_id DESC
) = 1;

COMMENT ON VIEW latest_measurements IS 'Each run''s newest measurement of all its users and ranks, preferring default settings and then accuracy';
COMMENT ON COLUMN latest_measurements.run_id IS 'The run';
COMMENT ON COLUMN latest_measurements.measurement_id IS 'The measurement, as in run_metrics';
COMMENT ON COLUMN latest_measurements.feature_set_id IS 'The feature set under which it was measured';
COMMENT ON COLUMN latest_measurements.part IS 'The held-out part that accuracy was measured on';
