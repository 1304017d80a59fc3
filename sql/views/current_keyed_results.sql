CREATE OR REPLACE VIEW current_keyed_results AS
SELECT
    name AS name,
    version AS version,
    run_id AS run_id,
    keyed_by AS keyed_by,
    list_key AS list_key,
    rank AS rank,
    item_id AS item_id,
    item_key AS item_key,
    score AS score,
    pool_rank AS pool_rank,
    title AS title,
    genres AS genres
FROM served_rows JOIN list_keys ON key_id = owner_id JOIN items USING (item_id)
WHERE keyed_by IS NOT NULL;

COMMENT ON VIEW current_keyed_results IS 'The published lists that are for an item, a query or another key, and not for users';
COMMENT ON COLUMN current_keyed_results.name IS 'The list''s name';
COMMENT ON COLUMN current_keyed_results.version IS 'The version served';
COMMENT ON COLUMN current_keyed_results.run_id IS 'The run that made the row';
COMMENT ON COLUMN current_keyed_results.keyed_by IS 'What each list is for';
COMMENT ON COLUMN current_keyed_results.list_key IS 'The item''s own id, the query or other key, as text';
COMMENT ON COLUMN current_keyed_results.rank IS 'The place in the list, from 1';
COMMENT ON COLUMN current_keyed_results.item_id IS 'The item';
COMMENT ON COLUMN current_keyed_results.item_key IS 'The item''s text id, if any';
COMMENT ON COLUMN current_keyed_results.score IS 'The ranker''s own score';
COMMENT ON COLUMN current_keyed_results.pool_rank IS 'The item''s place in its pool';
COMMENT ON COLUMN current_keyed_results.title IS 'The item''s title';
COMMENT ON COLUMN current_keyed_results.genres IS 'The item''s genres';
