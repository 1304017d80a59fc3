CREATE OR REPLACE VIEW run_results AS
SELECT
    runs.name AS name,
    runs.version AS version,
    results.run_id AS run_id,
    results.user_id AS user_id,
    users.user_key AS user_key,
    results.rank AS rank,
    results.item_id AS item_id,
    items.item_key AS item_key,
    results.score AS score,
    results.pool_rank AS pool_rank,
    items.title AS title,
    items.genres AS genres
FROM results
JOIN runs ON runs.run_id = results.run_id
JOIN items ON items.item_id = results.item_id
LEFT JOIN users ON users.user_id = results.user_id
WHERE runs.keyed_by IS NULL;

COMMENT ON VIEW run_results IS 'The lists that each run made for users, with names and titles';
COMMENT ON COLUMN run_results.name IS 'The run''s name';
COMMENT ON COLUMN run_results.version IS 'The run''s version';
COMMENT ON COLUMN run_results.run_id IS 'The run';
COMMENT ON COLUMN run_results.user_id IS 'The user; NULL in a list meant for everyone';
COMMENT ON COLUMN run_results.user_key IS 'The user''s text id, if any';
COMMENT ON COLUMN run_results.rank IS 'The place in the list, from 1';
COMMENT ON COLUMN run_results.item_id IS 'The item';
COMMENT ON COLUMN run_results.item_key IS 'The item''s text id, if any';
COMMENT ON COLUMN run_results.score IS 'The ranker''s own score';
COMMENT ON COLUMN run_results.pool_rank IS 'The item''s place in its pool';
COMMENT ON COLUMN run_results.title IS 'The item''s title';
COMMENT ON COLUMN run_results.genres IS 'The item''s genres';
