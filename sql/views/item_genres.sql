CREATE OR REPLACE VIEW item_genres AS
SELECT item_id AS item_id, unnest(genres) AS genre
FROM items
WHERE NOT retired;

COMMENT ON VIEW item_genres IS 'One row for each item and genre';
COMMENT ON COLUMN item_genres.item_id IS 'The item';
COMMENT ON COLUMN item_genres.genre IS 'One of its genres';
