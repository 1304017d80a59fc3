CREATE OR REPLACE MACRO key_list(list_name, for_key) AS TABLE
WITH requested_key AS MATERIALIZED (
    SELECT key_id FROM list_keys, read_id(for_key) WHERE list_key = as_text
)

FROM published_list(list_name, (FROM requested_key), true);

COMMENT ON MACRO TABLE key_list IS 'The published list of that name for an item, a query or another key';
