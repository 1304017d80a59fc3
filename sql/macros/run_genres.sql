CREATE OR REPLACE MACRO run_genres(for_run) AS TABLE
WITH shown AS (
    SELECT item_id, count(*) AS times FROM version_rows('results', for_run) GROUP BY item_id
),

parts AS (
    SELECT unnest(genres) AS genre, times, times / len(genres) AS part
    FROM shown JOIN item_vectors USING (item_id)
    WHERE feature_set_id = (SELECT feature_set_id FROM runs WHERE run_id = for_run)
)

SELECT genre, sum(times)::BIGINT AS items, sum(part) / sum(sum(part)) OVER () AS share
FROM parts
GROUP BY genre
ORDER BY share DESC, genre;

COMMENT ON MACRO TABLE run_genres IS 'A run''s genre shares, with each row shared among the genres that its item had then';
