CREATE OR REPLACE MACRO user_list(list_name, for_user) AS TABLE
FROM published_list(list_name, for_user, false);

COMMENT ON MACRO TABLE user_list IS 'A user''s published list of that name, by integer or text id. A list meant for everyone is any user''s';
