CREATE OR REPLACE VIEW withheld_items AS
SELECT item_id AS item_id, item_key AS item_key, retired AS retired
FROM items
WHERE retired OR item_id IN (SELECT item_id FROM unavailable_items);

COMMENT ON VIEW withheld_items IS 'The items that no list may serve, as they are retired or unavailable';
COMMENT ON COLUMN withheld_items.item_id IS 'The item';
COMMENT ON COLUMN withheld_items.item_key IS 'The item''s text id, if any';
COMMENT ON COLUMN withheld_items.retired IS 'Whether it has left the catalogue, and is not just unavailable';
