-- A live account's journal, format 1. Rows are only ever added. Dates are YYYY-MM-DD, and money is in the
-- account's currency. `morning` is the one that wrote the row.

-- One row. `overrides` is JSON, by dotted key.
CREATE TABLE account (name TEXT, data_folder TEXT, overrides TEXT);

-- Morning 0 is the deployment. `date` is the last close taken in, and `time` is when that was done. `is_real`
-- says that the holdings were the broker's, `is_forced` that a decision was asked for off the schedule, and
-- `is_due` that there was one to fill. `notes`, `symbols` and `versions` are JSON.
CREATE TABLE mornings (
    morning INTEGER PRIMARY KEY, date TEXT, time TEXT, replaces INTEGER, equity REAL, cash REAL,
    is_real INTEGER, is_forced INTEGER, is_due INTEGER, notes TEXT, symbols TEXT, versions TEXT
);
-- A future is named by its root. Its `contract` is the month, as in 2024-03, or NULL if that was not given.
CREATE TABLE holdings (morning INTEGER, asset TEXT, shares REAL, amount REAL, contract TEXT);

-- `kind` is rebalance, hold, adjustment or trades. A rebalance holds nothing of a name without a target, and
-- the others leave it alone. `queue` is a purchase's place in the line for the `slots`.
CREATE TABLE decisions (morning INTEGER, date TEXT, kind TEXT, slots INTEGER, model_hash TEXT, data_hash TEXT);
CREATE TABLE targets (morning INTEGER, date TEXT, asset TEXT, weight REAL, queue INTEGER);
-- `strategy` counts those of a blend from 0. A model's `date` is that of the first decision that used it.
CREATE TABLE scores (morning INTEGER, date TEXT, strategy INTEGER, asset TEXT, score REAL);
CREATE TABLE models (morning INTEGER, date TEXT, strategy INTEGER, hash TEXT);

-- `date` is the day of the fill. `price` is the one that the order was sized on, and `decision_price` is that
-- of the morning's close.
CREATE TABLE orders (
    morning INTEGER, date TEXT, asset TEXT, side TEXT, shares REAL, lots REAL, price REAL, amount REAL,
    estimated_cost REAL, weight_after REAL, contract TEXT, currency TEXT, decision_price REAL
);
CREATE TABLE events (morning INTEGER, date TEXT, kind TEXT, asset TEXT, value REAL, detail TEXT);
-- As `read_fills` gives them, so money is in `currency`. `morning` is the latest before `time`, when the row
-- was added, and `source` is the name of its file. A row of the `kind` commission is no fill: it replaces the
-- commission of the row whose place in this table, from 0, is its `reference`.
CREATE TABLE fills (
    morning INTEGER, date TEXT, asset TEXT, shares REAL, price REAL, commission REAL, currency TEXT, id TEXT,
    reference TEXT, kind TEXT, amount REAL, contract TEXT, time TEXT, source TEXT
);

-- The data as it was first seen. Bars, and assets in their order of entry, are numbered from 0 as they were
-- added. A block's `cells` are zlib-compressed little-endian doubles, bar after bar.
CREATE TABLE bars (morning INTEGER, date TEXT);
CREATE TABLE assets (morning INTEGER, asset TEXT, entry_bar INTEGER);
CREATE TABLE blocks (
    morning INTEGER, field TEXT, first_bar INTEGER, bars INTEGER, first_asset INTEGER, assets INTEGER,
    cells BLOB
);
-- One that is reported late is settled on the first bar that was then new, and not on its `date`.
CREATE TABLE delistings (morning INTEGER, date TEXT, asset TEXT, final_return REAL, settled_bar INTEGER);
-- What has changed in it since: a name's whole history multiplied by a `factor`, and then single values.
CREATE TABLE rebasings (morning INTEGER, field TEXT, asset TEXT, factor REAL);
CREATE TABLE revisions (morning INTEGER, field TEXT, date TEXT, asset TEXT, old REAL, new REAL);
-- Of each field as that morning saw it. They only spare a comparison with the blocks.
CREATE TABLE checksums (morning INTEGER, field TEXT, checksum INTEGER);
