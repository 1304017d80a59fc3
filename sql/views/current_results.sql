CREATE OR REPLACE VIEW current_results AS
SELECT
    name AS name,
    version AS version,
    run_id AS run_id,
    owner_id AS user_id,
    user_key AS user_key,
    rank AS rank,
    item_id AS item_id,
    item_key AS item_key,
    score AS score,
    pool_rank AS pool_rank,
    title AS title,
    genres AS genres
FROM served_rows JOIN items USING (item_id) LEFT JOIN users ON users.user_id = owner_id
WHERE keyed_by IS NULL;

COMMENT ON VIEW current_results IS 'The published lists';
COMMENT ON COLUMN current_results.name IS 'The list''s name';
COMMENT ON COLUMN current_results.version IS 'The version served';
COMMENT ON COLUMN current_results.run_id IS 'The run that made the row';
COMMENT ON COLUMN current_results.user_id IS 'The user; NULL in a list meant for everyone';
COMMENT ON COLUMN current_results.user_key IS 'The user''s text id, if any';
COMMENT ON COLUMN current_results.rank IS 'The place in the list, from 1';
COMMENT ON COLUMN current_results.item_id IS 'The item';
COMMENT ON COLUMN current_results.item_key IS 'The item''s text id, if any';
COMMENT ON COLUMN current_results.score IS 'The ranker''s own score';
COMMENT ON COLUMN current_results.pool_rank IS 'The item''s place in its pool';
COMMENT ON COLUMN current_results.title IS 'The item''s title';
COMMENT ON COLUMN current_results.genres IS 'The item''s genres';
