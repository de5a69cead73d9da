CREATE SCHEMA audit;
CREATE TABLE audit."AuditRecords" (
  "Id" uuid PRIMARY KEY DEFAULT gen_random_uuid(), "TenantId" varchar(64), "OccurredAtUtc" timestamptz NOT NULL,
  "EventType" int NOT NULL, "PayloadJson" jsonb NOT NULL, "Source" text
);

INSERT INTO audit."AuditRecords" ("TenantId", "OccurredAtUtc", "EventType", "PayloadJson", "Source") VALUES
  ('root', '{{181 %F %TZ}}', 3, '{"kind": "Http"}', 'goes: an old request'),
  ('root', '{{179 %F %TZ}}', 3, '{"kind": "Http"}', 'stays: a young request'),
  ('acme', '{{300 %F %TZ}}', 3, '{"kind": "Http"}', 'stays: a policy of 400 days'),
  ('root', '{{900 %F %TZ}}', 3, '{"kind": "Command"}', 'stays: activity is kept forever'),
  ('root', '{{900 %F %TZ}}', 3, '{"Kind": "Http"}', 'stays: spelt otherwise, so it is activity'),
  ('acme', '{{400 %F %TZ}}', 3, '{}', 'goes: activity under a policy of a year'),
  ('root', '{{900 %F %TZ}}', 1, '{}', 'stays: changes are kept forever'),
  ('acme', '{{400 %F %TZ}}', 1, '{}', 'goes: a change under a policy of a year'),
  ('root', '{{900 %F %TZ}}', 2, '{}', 'stays: security is kept forever'),
  ('acme', '{{400 %F %TZ}}', 2, '{}', 'goes: security under a policy of a year'),
  ('root', '{{300 %F %TZ}}', 4, '{}', 'stays: a young exception'),
  ('root', '{{400 %F %TZ}}', 4, '{}', 'goes: an old exception'),
  (NULL, '{{900 %F %TZ}}', 4, '{}', 'stays: no tenant');
