//! Takes one epoch of decoded batches, as a training loop would, and prints the number of samples.
//!
//! Usage: `epoch DATA [PP]`. `feedline run` builds no arrays, so it would flatter a comparison.

use feedline::{Config, Error, Result, World};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let data = arguments.next().ok_or_else(|| Error::new("usage: epoch DATA [PP]"))?;
    let config = arguments.fold(Config::new([data])?.batch(256), |config, pp| config.pp(&pp));
    let mut samples = 0;
    for batch in config.open()?.epochs(1).start(World::single())? {
        samples += batch?.ids().len();
    }
    println!("{samples}");
    Ok(())
}
