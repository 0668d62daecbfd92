export const MIGRATIONS = [
  `CREATE TABLE channel_outbox (
     number INTEGER PRIMARY KEY, address TEXT NOT NULL, device TEXT, kind TEXT NOT NULL, expires_at INTEGER NOT NULL,
     settled INTEGER NOT NULL, size INTEGER NOT NULL, parcel TEXT, body TEXT NOT NULL) STRICT;
   CREATE INDEX channel_outbox_by_address ON channel_outbox (address);
   CREATE INDEX channel_outbox_by_expiry ON channel_outbox (expires_at);
   CREATE TABLE channel_links (
     address TEXT NOT NULL, device TEXT NOT NULL, first_seen_at INTEGER NOT NULL, last_seen_at INTEGER NOT NULL,
     received INTEGER NOT NULL, acked INTEGER NOT NULL, hello_stamp INTEGER NOT NULL,
     PRIMARY KEY (address, device)) STRICT, WITHOUT ROWID;
   CREATE TABLE channel_former_links (
     address TEXT NOT NULL, device TEXT NOT NULL, received INTEGER NOT NULL, revoked INTEGER NOT NULL,
     UNIQUE (address, device)) STRICT;
   CREATE TABLE channel_sessions (
     id TEXT PRIMARY KEY, address TEXT NOT NULL, device TEXT NOT NULL, made_at INTEGER NOT NULL, lanes BLOB NOT NULL,
     offer TEXT, sealed INTEGER NOT NULL, opened INTEGER NOT NULL, spent INTEGER NOT NULL, state BLOB NOT NULL) STRICT;
   CREATE TABLE channel_packets (
     session TEXT NOT NULL, last INTEGER NOT NULL, after INTEGER NOT NULL, sealed BLOB NOT NULL,
     PRIMARY KEY (session, last)) STRICT`,
  'ALTER TABLE channel_links ADD stamp INTEGER NOT NULL DEFAULT 0',
  `ALTER TABLE channel_links ADD skipped_frames TEXT NOT NULL DEFAULT '[]';
   ALTER TABLE channel_links ADD skipped_hellos TEXT NOT NULL DEFAULT '[]'`,
]
