//! Walks the blocks of a scan, as far down as the planes reach.

use super::bits::Bits;
use super::headers::{Headers, Scan};
use super::plane::Plane;
use super::{progressive, sequential};
use crate::simd::vectorized;

/// What carries over from block to block, up to a restart marker.
struct State<'a> {
    bits: Bits<'a>,
    /// The last DC value of each component.
    dc: [i16; 4],
    /// The blocks to come that have no new coefficient.
    empty_run: u32,
}

pub(super) fn decode(headers: &Headers<'_>, scan: &Scan, planes: &mut [Plane]) -> Option<()> {
    for member in &scan.members {
        planes[member.component].begin(headers.quantizer(member.component)?);
    }
    vectorized(
        #[inline(always)]
        move || walk(headers, scan, planes),
    )
}

#[inline(always)]
fn walk(headers: &Headers<'_>, scan: &Scan, planes: &mut [Plane]) -> Option<()> {
    // The MCU of a scan of one component is one block.
    let (frame, is_lone) = (&headers.frame, scan.members.len() == 1);
    let mut columns = frame.mcus()[1];
    let (mut rows, mut slots) = (0, Vec::new());
    for member in &scan.members {
        let plane = &planes[member.component];
        let sampling = if is_lone { [1, 1] } else { frame.components[member.component].sampling };
        if is_lone {
            columns = plane.size[1].div_ceil(8);
        }
        rows = rows.max(plane.blocks[0].end.div_ceil(sampling[0]));
        let tables = [headers.table(member.dc), headers.table(member.ac)];
        for at in 0..sampling[0] * sampling[1] {
            slots.push((member.component, tables, sampling, [at / sampling[1], at % sampling[1]]));
        }
    }

    let start =
        |number| Some(State { bits: scan.intervals.get(number)?, dc: [0; 4], empty_run: 0 });
    let interval = if headers.restart_interval > 0 { headers.restart_interval } else { usize::MAX };
    let (mut state, mut restarts, mut left) = (start(0)?, 0, interval);
    for row in 0..rows {
        for column in 0..columns {
            if left == 0 {
                (restarts, left) = (restarts + 1, interval);
                state = start(restarts)?;
            }
            left -= 1;
            for &(component, [dc_table, ac_table], sampling, offset) in &slots {
                let place = [row * sampling[0] + offset[0], column * sampling[1] + offset[1]];
                let (plane, dc) = (&mut planes[component], &mut state.dc[component]);
                let bits = &mut state.bits;
                if frame.is_progressive {
                    let mut unused = [0; 64];
                    let block = plane.coefficients(place).unwrap_or(&mut unused);
                    match *scan.band.start() {
                        0 => progressive::dc(bits, dc_table, scan, dc, block)?,
                        _ => progressive::ac(bits, ac_table?, scan, &mut state.empty_run, block)?,
                    }
                    continue;
                }
                sequential::dc(bits, dc_table?, dc)?;
                if plane.holds(place) {
                    let mut block = [0; 65];
                    block[0] = *dc;
                    sequential::ac(bits, ac_table?, &mut block)?;
                    plane.put(place, block.first_chunk()?);
                } else {
                    sequential::skip_ac(bits, ac_table?)?;
                }
            }
            state.bits.is_within().then_some(())?;
        }
    }
    Some(())
}
