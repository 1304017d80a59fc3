CREATE OR REPLACE MACRO read_id(given) AS TABLE
-- The same reading as divsvc/values/ids.py. A cast would round 1.5 to 2, and take '007' for 7.
SELECT
    as_integer AS as_integer,
    CASE WHEN is_number THEN as_integer::VARCHAR ELSE written END AS as_text,
    is_number AS is_number
FROM (
    SELECT
        written,
        regexp_matches(given_type, '^(U?(TINY|SMALL|BIG|HUGE)?INT|FLOAT|DOUBLE|DECIMAL)') AS is_number,
        try_cast(regexp_extract(written, '^\s*(-?(?:0|[1-9][0-9]*))(?:[.,]0*)?\s*$', 1) AS BIGINT) AS whole,
        CASE
            WHEN NOT is_number AND regexp_matches(written, '^\s*-?[1-9][0-9]{0,2}[.,]000\s*$') THEN NULL  -- a thousand?
            WHEN given_type = 'DOUBLE' AND abs(whole) > 9007199254740992 THEN NULL  -- its last digits are lost
            ELSE whole
        END AS as_integer
    FROM (SELECT given::VARCHAR AS written, typeof(given) AS given_type)
);

COMMENT ON MACRO TABLE read_id IS 'The integer id and the text id that a value spells, or NULL where it spells none';
