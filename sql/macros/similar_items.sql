CREATE OR REPLACE MACRO similar_items(for_item, how_many := 10, feature_set := 'default') AS TABLE
WITH vectors AS NOT MATERIALIZED (
    SELECT item_id, vector
    FROM item_vectors
    WHERE feature_set_id = (SELECT max(feature_set_id) FROM feature_sets WHERE name = feature_set)
),

named AS (
    SELECT item_id AS id
    FROM read_id(for_item)
    JOIN items ON item_id::VARCHAR = CASE WHEN item_key IS NULL THEN as_integer::VARCHAR ELSE as_text END
),

wanted AS (
    SELECT item_id AS own_id, vector AS own
    FROM vectors
    WHERE item_id = (SELECT id FROM named)
),

-- A zero vector has no cosine, and DuckDB's versions disagree on what to call it.
scored AS (
    SELECT item_id, list_cosine_similarity(vector, own) AS similarity
    FROM vectors, wanted
    WHERE item_id <> own_id AND list_inner_product(vector, vector) > 0 AND list_inner_product(own, own) > 0
)

SELECT item_id, item_key, title, genres, similarity
FROM scored JOIN items USING (item_id) ANTI JOIN withheld_items USING (item_id)
ORDER BY similarity DESC, item_id
LIMIT how_many;

COMMENT ON MACRO TABLE similar_items IS 'The items nearest to one, by integer or text id, in the newest version of a feature set';
