"""The tables of the present version of the history. Each table's record says what its columns mean."""

VERSION = 2

# Version 1 lacks these tables and indices, so its migration creates them too.
NEW_TABLES = (
    "CREATE TABLE buffered_frames (\n"
    "    feed INTEGER, buffer TEXT, clock REAL, data BLOB, checksum INTEGER, UNIQUE (feed, buffer, clock)\n"
    ")",
    "CREATE TABLE readings (\n"
    "    feed INTEGER, time REAL, name TEXT, value REAL, low REAL, high REAL,\n"
    "    PRIMARY KEY (feed, time, name)\n"
    ") WITHOUT ROWID",
    "CREATE TABLE stretches (feed INTEGER, start REAL, end REAL, state TEXT)",
    "CREATE INDEX stretches_of_feed ON stretches (feed)",
    "CREATE INDEX still_open ON incidents (feed) WHERE end IS NULL",
    "CREATE INDEX same_content ON files (feed, checksum, time)",
)

# This table stands apart, since a database in memory can hold thumbnails too.
THUMBNAILS = """CREATE TABLE thumbnails (
    feed INTEGER, owner TEXT, slot INTEGER, time REAL, jpeg BLOB, UNIQUE (feed, owner, slot)
);"""

TABLES = f"""
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT);

CREATE TABLE feeds (
    id INTEGER PRIMARY KEY,
    name TEXT UNIQUE,
    status TEXT DEFAULT 'unknown',
    note TEXT,
    shortfall TEXT,
    images INTEGER DEFAULT 0,
    dropped INTEGER DEFAULT 0,
    incidents INTEGER DEFAULT 0,
    first_time REAL,
    learnt_until REAL,
    last_time REAL,
    kept_from REAL,
    arrived_at REAL,
    longest_gap REAL DEFAULT 0,
    usual_gap REAL DEFAULT 0,
    stride INTEGER DEFAULT 1,
    offset REAL DEFAULT -1,
    is_watched INTEGER DEFAULT 1,
    left_out TEXT,
    learnt_span TEXT,
    address_tag TEXT,
    has_video_snapshots INTEGER DEFAULT 0,
    given_name TEXT,
    key_frames_since REAL,
    takes_all_frames INTEGER DEFAULT 0,
    source_tag TEXT,
    normal_until REAL,
    timezone TEXT,
    network INTEGER DEFAULT 0,
    ignored TEXT DEFAULT '[]',
    accepted_views INTEGER DEFAULT 0,
    images_before_learning INTEGER DEFAULT 0,
    chosen_since REAL,
    chosen_until REAL
);

CREATE TABLE files (
    feed INTEGER,
    name BLOB,
    size INTEGER,
    modified REAL,
    checksum INTEGER,
    seen REAL,
    time REAL,
    offset REAL DEFAULT -1,
    is_done INTEGER DEFAULT 0,
    problem TEXT,
    digest INTEGER,
    is_dated INTEGER DEFAULT 1,
    missing_since REAL,
    UNIQUE (feed, name)
);
CREATE INDEX waiting ON files (feed, time) WHERE NOT is_done;
CREATE INDEX unreadable ON files (feed) WHERE problem IS NOT NULL;

CREATE TABLE training_frames (
    feed INTEGER, number INTEGER, time REAL, file TEXT, PRIMARY KEY (feed, number)
);

CREATE TABLE blobs (feed INTEGER, name TEXT, data BLOB, checksum INTEGER, UNIQUE (feed, name));

{THUMBNAILS}

CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    feed INTEGER,
    key TEXT,
    start REAL,
    noticed REAL,
    end REAL,
    status TEXT,
    cause_kind TEXT,
    cause TEXT,
    action TEXT,
    harm TEXT,
    harm_level TEXT,
    accepted INTEGER DEFAULT 0,
    marks TEXT,
    view INTEGER,
    is_relearnt INTEGER DEFAULT 0,
    is_held INTEGER DEFAULT 0,
    is_acknowledged INTEGER DEFAULT 0,
    announced_at REAL
);
CREATE INDEX of_feed ON incidents (feed, start);

CREATE TABLE announcements (
    incident TEXT, event TEXT, target TEXT, attempts INTEGER DEFAULT 0, due REAL DEFAULT 0,
    reason TEXT
);

CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT, feed INTEGER, asked REAL, answer TEXT, is_refused INTEGER,
    action TEXT DEFAULT 'accept', arguments TEXT DEFAULT '{{}}'
);
""" + "".join(f"{statement};" for statement in NEW_TABLES)
