CREATE TABLE api_tokens (
  sha256 bytea PRIMARY KEY,
  user_id text NOT NULL,
  tenant_id bigint NOT NULL,
  is_owner boolean NOT NULL
);

CREATE TABLE requests (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  tenant_id bigint NOT NULL,
  path text NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON requests (tenant_id, created_at);
