//! Feeds libFuzzer's inputs to the parsers of files and names. An input's first byte chooses the parser.

#![no_main]

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use tempfile::NamedTempFile;
use vastfft::internal::parsers::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'n', file @ ..] => npy(file),
        [b'h', text @ ..] => npy(&[MAGIC, &[2, 0], &(text.len() as u32).to_le_bytes(), text].concat()),
        [b'a', text @ ..] => name(&String::from_utf8_lossy(text)),
        [b'f', head @ ..] => format(head),
        [b'c', first, second, skipped, chunk @ ..] => filters([*first, *second], *skipped, chunk),
        [b'i', first, second, text @ ..] => index([*first, *second], &String::from_utf8_lossy(text)),
        [b'F', cards @ ..] => fits(cards),
        [b'm', head @ ..] => mrc(head),
        [b'z', text @ ..] => zarr(text),
        [b's', options, block, bits, scanline, chunk @ ..] => {
            pipeline(
                &Vec::from_iter(Filter::numbered(4, &[options, block, bits, scanline].map(|&byte| byte.into()))),
                0,
                chunk,
            );
        }
        _ => {}
    }
});

/// A header that is accepted has its parts within its values, and is read back when written.
fn npy(file: &[u8]) {
    let Ok(header) = Header::read(file) else { return };
    assert!(header.offset <= file.len());
    let (Ok(element), Ok(shape)) = (header.element, checked_shape(&header.shape)) else { return };
    for part in std::iter::once(element.real).chain(element.imaginary) {
        assert!(part.offset + part.dtype.bytes() <= element.bytes);
    }
    let again = Header::read(&write_header(&shape, element.dtype())[..]).unwrap();
    assert_eq!((again.shape, again.element.unwrap().dtype()), (header.shape, element.dtype()));
}

/// A name that is accepted prints as one that means the same.
fn name(text: &str) {
    _ = text.parse::<Bytes>();
    if let Ok(name) = text.parse::<ArrayName>() {
        assert_eq!(name.to_string().parse(), Ok(name));
    }
}

fn format(head: &[u8]) {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    FILE.as_file().write_all_at(head, 0).unwrap();
    FILE.as_file().set_len(head.len() as u64).unwrap();
    assert_eq!(Format::of(FILE.path()).unwrap() == Format::Npy, head.starts_with(MAGIC));
}

/// An index that is accepted prints as itself, and stays within the array.
fn index(lengths: [u8; 2], text: &str) {
    let (Ok(index), Ok(shape)) = (text.parse::<Index>(), checked_shape(&lengths.map(usize::from))) else { return };
    assert_eq!(index.to_string().parse(), Ok(index.clone()));
    let Ok(selection) = index.resolve(&shape) else { return };
    for (pick, &len) in selection.picks.iter().zip(&*shape) {
        assert!(pick.at(0) < len && pick.at(pick.count - 1) < len);
    }
}

/// Each line is a card, and a header is padded to whole blocks after its `END`.
fn fits(lines: &[u8]) {
    let mut file = Vec::new();
    for line in lines.split(|&byte| byte == b'\n').take(200) {
        file.extend(line);
        file.resize(file.len().next_multiple_of(if line == b"END" { 2880 } else { 80 }), b' ');
    }
    for unit in fits_units(std::io::Cursor::new(&file), file.len()).flatten() {
        assert!(unit.offset <= file.len());
        if let (Ok(_), Ok(shape)) = (fits_image::decoding(&unit), unit.shape().and_then(|shape| checked_shape(&shape)))
        {
            let metadata = fits_image::metadata(&unit, shape.len());
            assert!((0..shape.len()).flat_map(|axis| &metadata.axis(axis).grid).all(|grid| grid.step.is_normal()));
        }
    }
}

fn mrc(head: &[u8]) {
    let header = MrcHeader::new(&std::array::from_fn(|at| head.get(at).copied().unwrap_or(0)));
    if let (Ok(shape), Ok(_), Ok(_)) = (header.shape(), header.element(), header.offset()) {
        assert!(header.metadata(shape.len()).axis(shape.len()).grid.is_none());
    }
}

fn zarr(text: &[u8]) {
    let Ok(array) = parse_json(text).and_then(|document| ArrayDocument::new(&document)) else { return };
    assert_eq!(array.fill_value.len(), array.dtype.bytes());
    assert!(array.pipeline.chunk_shape.len() == array.shape.len() && !array.pipeline.chunk_shape.contains(&0));
    assert!((0..array.shape.len()).all(|axis| array.pipeline.order.contains(&axis)));
}

fn filters(choices: [u8; 2], skipped: u8, chunk: &[u8]) {
    let filter = |choice: u8| {
        let shuffle = Filter::Shuffle(usize::from(choice / 9) + 1);
        let others = [Filter::Zstd, Filter::Lz4, Filter::Crc32c, Filter::Gzip];
        [[Filter::Zlib, shuffle, Filter::Fletcher32, Filter::Lzf, Filter::Blosc].as_slice(), &others].concat()
            [usize::from(choice % 9)]
    };
    pipeline(&choices.map(filter), skipped, chunk);
}

fn pipeline(filters: &[Filter], skipped: u8, chunk: &[u8]) {
    let (mut data, mut spare) = ([chunk, &[0; 256]].concat(), vec![0; chunk.len() + 256]);
    if let Ok(len) = undo(filters, skipped.into(), chunk.len(), &mut data, &mut spare) {
        assert!(len <= data.len());
    }
}
