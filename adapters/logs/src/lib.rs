//! Records, draws and audits the order in which a loader delivered its samples.
