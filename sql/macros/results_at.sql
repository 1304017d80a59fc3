CREATE OR REPLACE MACRO results_at(list_name, moment) AS TABLE
WITH served AS (
    SELECT run_id AS run, name, version, withdrawn
    FROM publications
    WHERE name = list_name AND published_at <=
        CASE
            WHEN regexp_matches(moment::VARCHAR, ':.*[-+A-Za-z]') THEN moment::TIMESTAMPTZ
            ELSE timezone('UTC', moment::TIMESTAMP)
        END
    ORDER BY publication_id DESC
    LIMIT 1
),

retained AS (
    SELECT run FROM served JOIN runs ON run_id = run WHERE withdrawn IS NOT true AND remnant IS NOT true
)

SELECT
    name,
    version,
    run_id,
    CASE WHEN list_key IS NULL THEN user_id END AS user_id,
    user_key,
    rank,
    item_id,
    item_key,
    score,
    pool_rank,
    title,
    genres,
    list_key
FROM version_rows('results', (SELECT run FROM retained))
JOIN items USING (item_id) LEFT JOIN users USING (user_id) LEFT JOIN list_keys ON key_id = user_id
CROSS JOIN served
ORDER BY list_key, user_id, rank;

COMMENT ON MACRO TABLE results_at IS 'The lists that a name served at a moment, which is in UTC unless it has a time zone';
