CREATE OR REPLACE VIEW pool_candidates AS
SELECT
    name AS name,
    version AS version,
    pool_id AS pool_id,
    CASE WHEN list_key IS NULL THEN user_id END AS user_id,
    user_key AS user_key,
    item_id AS item_id,
    item_key AS item_key,
    score AS score,
    pool_rank AS pool_rank,
    list_key AS list_key
FROM candidates
JOIN pools USING (pool_id)
JOIN items USING (item_id)
LEFT JOIN users USING (user_id)
LEFT JOIN list_keys ON key_id = user_id;

COMMENT ON VIEW pool_candidates IS 'Every pool''s candidates, with names and text ids';
COMMENT ON COLUMN pool_candidates.name IS 'The pool''s name';
COMMENT ON COLUMN pool_candidates.version IS 'The pool''s version';
COMMENT ON COLUMN pool_candidates.pool_id IS 'The pool';
COMMENT ON COLUMN pool_candidates.user_id IS 'The user; NULL in a pool meant for everyone, or for keys';
COMMENT ON COLUMN pool_candidates.user_key IS 'The user''s text id, if any';
COMMENT ON COLUMN pool_candidates.item_id IS 'The item';
COMMENT ON COLUMN pool_candidates.item_key IS 'The item''s text id, if any';
COMMENT ON COLUMN pool_candidates.score IS 'The ranker''s own score, or minus its distance or rank';
COMMENT ON COLUMN pool_candidates.pool_rank IS 'The item''s place in its pool, from 1';
COMMENT ON COLUMN pool_candidates.list_key IS 'What the list is for, if not a user';
