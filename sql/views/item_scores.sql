CREATE OR REPLACE VIEW item_scores AS
SELECT item_id AS item_id, avg_rating AS avg_rating, raters AS raters, score AS score, bayes_score AS bayes_score
FROM scores_from(NULL);

COMMENT ON VIEW item_scores IS 'Popularity scores of the items that have been rated';
COMMENT ON COLUMN item_scores.item_id IS 'The item';
COMMENT ON COLUMN item_scores.avg_rating IS 'Its mean rating';
COMMENT ON COLUMN item_scores.raters IS 'How many users rated it';
COMMENT ON COLUMN item_scores.score IS 'Mean rating x raters; an interaction without a rating counts as 1';
COMMENT ON COLUMN item_scores.bayes_score IS 'Mean rating, drawn to the overall mean by as many ratings as the average item has';
