CREATE OR REPLACE VIEW user_genres AS
SELECT user_id AS user_id, genre AS genre, share AS share
FROM genre_shares_from(NULL, NULL, NULL);

COMMENT ON VIEW user_genres IS 'Each user''s genre preferences, from what they rated';
COMMENT ON COLUMN user_genres.user_id IS 'The user';
COMMENT ON COLUMN user_genres.genre IS 'The genre';
COMMENT ON COLUMN user_genres.share IS 'Its share of the user''s history; a user''s shares add up to 1';
