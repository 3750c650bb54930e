//! The index of a file, and the manifest of a folder.
//!
//! Below, `hash` is that of docs/order.md, and CRC-32 is zlib's.
//!
//! # Index, version 1
//!
//! It is read, and no longer written. All integers are little-endian. The file starts with 14 words
//! of 8 bytes.
//!
//! | Word | Meaning |
//! | --- | --- |
//! | 0, 1 | `FEEDINDX`, and the version |
//! | 2 | 1 if the shard is compressed, or else 0 |
//! | 3, 4 | The size of the shard's file, and the offset of the end block in its archive |
//! | 5, 6 | The number of samples, and of entries |
//! | 7 | The number of members with data that are in no sample |
//! | 8 to 10 | Three offsets in the file to probe |
//! | 11 | The `hash` of the CRC-32s of up to 2,048 bytes at offset 0 and at each of those |
//! | 12 | The `hash` of the entries' checks |
//! | 13 | The CRC-32 of the words before |
//!
//! Entries of 20 bytes follow, each for a run of adjacent members of one sample. Entry i is the
//! first run of sample i, and further runs come after all of those.
//!
//! | Bytes | Meaning |
//! | --- | --- |
//! | 8 | The offset in the archive of the run's first header |
//! | 4 | The run's length in blocks of 512 bytes |
//! | 4 | The number of the sample's next entry, or 0 |
//! | 4 | The check: the CRC-32 of all the run's header blocks, XOR the low 32 bits of `hash(the entry's number, offset, blocks << 32 \| next)` |
//!
//! An index of version 1 counts links in word 7, so one whose word 7 is not 0 is not used, and its
//! shard is scanned.
//!
//! # Index, version 2
//!
//! It serves every format, and adds a checksum of each record. All integers are little-endian. The
//! file starts with 19 words of 8 bytes.
//!
//! | Word | Meaning |
//! | --- | --- |
//! | 0, 1 | `FEEDINDX`, and the version |
//! | 2 | Flags: 1 if the file is compressed, 2 if it is a table of rows of one size, 4 if its samples have links, 8 if it is stored in groups of rows, 16 if its compression is zstd. The upper 32 bits are the CRC-32 of the format's name, or 0 for `webdataset`. |
//! | 3, 4 | The size of the file, and where its data ends once inflated. In a tar that is the end block's offset, for a table the bytes of all rows, and for groups about their decoded size. |
//! | 5, 6 | The number of records, and of entries. A table and a file of groups have 0 entries. |
//! | 7 | The number of members with data that are in no sample |
//! | 8 to 10 | Three offsets in the file to probe |
//! | 11 | The `hash` of the CRC-32s of up to 2,048 bytes at offset 0 and at each of those |
//! | 12 | The structure: the `hash` of the checks that version 1 would give the entries, or the format's own fingerprint of a table, of groups, or of a file with an index of its own |
//! | 13 | The contents: the `hash` of all records' checksums, in their order |
//! | 14 | The bytes of the links' targets, each counted once for each link |
//! | 15 to 17 | With flag 4, words 5, 12 and 11 as they are with the links left out, by which a checkpoint of version 1 knows the shard. With flag 8, the number of groups, the bytes of their metadata, and the memory that reading one takes. Otherwise 0. |
//! | 18 | The CRC-32 of the words before |
//!
//! Entries of 24 bytes follow, each for one range of a record. Entry i is the first range of record
//! i, and further ranges come after all of those. A table has only the 4 bytes of the check for
//! each row. A file of groups has them for each 16 KiB of the file, which stands in for a record,
//! and whose checksum is its CRC-32.
//!
//! | Bytes | Meaning |
//! | --- | --- |
//! | 8, 8 | The range's offset in the inflated file, and its length in bytes |
//! | 4 | The number of the record's next entry, or 0 |
//! | 4 | The check: the record's checksum, XOR the low 32 bits of `hash(contents ^ the record's number)`. It is 0 in a further entry. |
//!
//! A row's checksum is the CRC-32 of its columns, in their order. Any other record's is the CRC-32
//! of its fields' bytes in name order, XOR the low 32 bits of `hash(key, name, length, name,
//! length, ...)` over the same fields. A string goes into a hash as its length and then its bytes,
//! in little-endian words padded with zeros. A record with no key of its own has its number, in
//! decimal digits.
//!
//! A file that is read in chunks is a table with a row for each chunk. The format's name in word 2
//! is then `tokens CHUNK OVERLAP DTYPE`, with the given dtype as in `u16` or else empty, or
//! `megatron CHUNK OVERLAP documents`, with `eos` for the last word if that key is given. A chunk's
//! checksum is the CRC-32 of its stored bytes and then, with `documents`, of each place within it
//! at which a document ends, in tokens, as 4 bytes.
//!
//! In a tar, a range is a run of adjacent members, with their headers. A link's headers are in its
//! sample's runs, as a file's are. After its runs, a sample has one more entry for each of its
//! links, in their order, which covers the target's member.
//!
//! For word 12, `blocks << 32 | next` is the length in bytes rotated left by 23 bits, XOR next; in
//! a format other than tar, the headers' CRC-32 is 0. So the word is the same from a scan and from
//! an index of either version.

pub(crate) mod entry;
pub(crate) mod manifest;
pub(crate) mod summary;
