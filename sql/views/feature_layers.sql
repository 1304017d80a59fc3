CREATE OR REPLACE VIEW feature_layers AS
-- A whole version is its own only layer, and is the first layer of each delta over it.
SELECT feature_set_id AS feature_set_id, coalesce(base_id, feature_set_id) AS layer_id
FROM feature_sets LEFT JOIN feature_deltas USING (feature_set_id)

UNION ALL

SELECT delta.feature_set_id AS feature_set_id, earlier.feature_set_id AS layer_id
FROM feature_deltas AS delta
JOIN feature_deltas AS earlier ON earlier.base_id = delta.base_id AND earlier.feature_set_id <= delta.feature_set_id;

COMMENT ON VIEW feature_layers IS 'For each feature set, the versions whose stored rows make it up; the highest layer wins';
COMMENT ON COLUMN feature_layers.feature_set_id IS 'The feature set';
COMMENT ON COLUMN feature_layers.layer_id IS 'A version that stores some of its rows';
