-- CREATE SCHEMA IF NOT EXISTS wants the right to create one even when an administrator has made it already.
DO $$
BEGIN
    IF to_regnamespace('holdfast') IS NULL THEN
        CREATE SCHEMA holdfast;
    END IF;
END
$$;

CREATE TABLE holdfast.migrations (
    version    integer PRIMARY KEY,
    name       text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE holdfast.heartbeats (
    instance text PRIMARY KEY,
    program  text NOT NULL,
    beat_at  timestamptz NOT NULL DEFAULT now(),
    -- json, not jsonb, which refuses a \u0000 in a server's error text.
    status   json NOT NULL
);
