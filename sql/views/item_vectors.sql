CREATE OR REPLACE VIEW item_vectors AS
WITH layered AS (
    SELECT delta.feature_set_id, delta.base_id, delta.dimensions, layer_id, item_id, vector, genres, retired
    FROM feature_deltas AS delta
    JOIN feature_layers USING (feature_set_id)
    JOIN item_features AS stored ON stored.feature_set_id = layer_id
),

-- Each row that a delta stores, with the next version that replaces it; and the same for the rows of its base.
changes AS (
    SELECT base_id, item_id, feature_set_id AS replaced_in,
        lag(feature_set_id, 1, base_id) OVER (PARTITION BY base_id, item_id ORDER BY feature_set_id) AS layer_id
    FROM item_features JOIN feature_deltas USING (feature_set_id)
)

SELECT feature_set_id AS feature_set_id, item_id AS item_id, vector AS vector, genres AS genres, retired AS retired
FROM item_features
JOIN (SELECT feature_set_id FROM feature_sets ANTI JOIN feature_deltas USING (feature_set_id)) USING (feature_set_id)

UNION ALL

SELECT
    feature_set_id AS feature_set_id,
    item_id AS item_id,
    CASE WHEN len(vector) = dimensions THEN vector ELSE list_resize(vector, dimensions, 0::FLOAT) END AS vector,
    genres AS genres,
    retired AS retired
FROM layered LEFT JOIN changes USING (layer_id, item_id)
WHERE replaced_in IS NULL OR replaced_in > feature_set_id;

COMMENT ON VIEW item_vectors IS 'One vector for each feature set and item, whether the set is stored whole or as a delta';
COMMENT ON COLUMN item_vectors.feature_set_id IS 'The feature set';
COMMENT ON COLUMN item_vectors.item_id IS 'The item';
COMMENT ON COLUMN item_vectors.vector IS 'Its vector in that version';
COMMENT ON COLUMN item_vectors.genres IS 'Its genres in that version';
COMMENT ON COLUMN item_vectors.retired IS 'Whether it was retired in that version';
