//! Feeds libFuzzer's inputs to the parsers of files and names. An input's first byte chooses the parser.

#![no_main]

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use tempfile::NamedTempFile;
use vastfft::internal::parsers::{ArrayName, Bytes, Filter, Format, Header, MAGIC, checked_shape, undo, write_header};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'n', file @ ..] => npy(file),
        [b'h', text @ ..] => npy(&[MAGIC, &[2, 0], &(text.len() as u32).to_le_bytes(), text].concat()),
        [b'a', text @ ..] => name(&String::from_utf8_lossy(text)),
        [b'f', head @ ..] => format(head),
        [b'c', first, second, skipped, chunk @ ..] => filters([*first, *second], *skipped, chunk),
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

fn filters(choices: [u8; 2], skipped: u8, chunk: &[u8]) {
    let filter = |choice: u8| Filter::numbered([1, 2, 3, 32000, 32001][choice as usize % 5], &[u32::from(choice / 5)]);
    let pipeline: Vec<_> = choices.into_iter().filter_map(filter).collect();
    let (mut data, mut spare) = ([chunk, &[0; 256]].concat(), vec![0; chunk.len() + 256]);
    if let Ok(len) = undo(&pipeline, skipped.into(), chunk.len(), &mut data, &mut spare) {
        assert!(len <= data.len());
    }
}
