use std::path::Path;

use fastrand::Rng;
use hdf5::filters::{Blosc, BloscShuffle, Filter};

use super::{assert_reads_truth, name, random_box, random_shape, random_view, true_reals};
use crate::geometry::{Dims, Domain, Region, View};
use crate::memory::{Block, Pool};
use crate::store::{ArrayName, Source};

fn assert_boxes_read(path: &Path, rng: &mut Rng) {
    let (source, pool) = (Source::open(&name(path), None).unwrap(), Pool::new(rng.usize(1..=3)).unwrap());
    for _ in 0..3 {
        let domain = if rng.bool() { Domain::Complex } else { source.dtype().domain() };
        let region = random_box(rng, source.shape());
        assert_reads_truth(&source, &random_view(rng, &region, domain), &pool);
    }
}

fn write_npy(path: &Path, descr: &str, fortran: bool, shape: &Dims, values: &[u8]) {
    let order = if fortran { "True" } else { "False" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape:?}}}\n");
    let len = (text.len() as u16).to_le_bytes();
    std::fs::write(path, [b"\x93NUMPY\x01\x00", &len[..], text.as_bytes(), values].concat()).unwrap();
}

#[test]
fn any_box_of_a_npy_file_reads_into_any_layout() {
    type Encode = fn(f64) -> Vec<u8>;
    let types: [(&str, Encode); 6] = [
        ("<f8", |real| real.to_le_bytes().into()),
        ("<f4", |real| (real as f32).to_le_bytes().into()),
        ("<c8", |real| (real as f32).to_le_bytes().into()),
        (">c16", |real| real.to_be_bytes().into()),
        (">i2", |real| (real as i16).to_be_bytes().into()),
        ("|u1", |real| vec![real as u8]),
    ];
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    for (descr, encode) in types.into_iter().cycle().take(60) {
        let (path, shape, fortran) = (folder.path().join("a.npy"), random_shape(&mut rng), rng.bool());
        let domain = if descr.contains('c') { Domain::Complex } else { Domain::Real };
        let order = if fortran { (0..shape.len()).rev().collect() } else { (0..shape.len()).collect() };
        let reals = true_reals(&View::packed_in_order(&Region::whole(&shape), domain, &order), 2, 0.0);
        write_npy(&path, descr, fortran, &shape, &reals.into_iter().flat_map(encode).collect::<Vec<_>>());
        assert_boxes_read(&path, &mut rng);
    }
}

#[test]
fn any_box_of_a_chunked_dataset_reads_into_any_layout() {
    let pipelines = [
        vec![],
        vec![Filter::shuffle(), Filter::deflate(1), Filter::fletcher32()],
        vec![Filter::lzf()],
        vec![Filter::blosc(Blosc::LZ4, 5, BloscShuffle::Byte)],
        // This one is left to the library.
        vec![Filter::nbit()],
    ];
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(2));
    for (case, filters) in pipelines.iter().cycle().take(50).enumerate() {
        let (path, shape) = (folder.path().join(format!("{case}.h5")), random_shape(&mut rng));
        let chunk: Vec<_> = shape.iter().map(|&len| rng.usize(len.div_ceil(6)..=len)).collect();
        let reals = true_reals(&View::packed(&Region::whole(&shape), Domain::Real), 1, 0.0);
        {
            let file = hdf5::File::create(&path).unwrap();
            let builder = file.new_dataset_builder().chunk(chunk).set_filters(filters);
            let builder = if rng.bool() { builder.empty::<f32>() } else { builder.empty::<u16>() };
            builder.shape(&*shape).create("a").unwrap().write_raw(&reals).unwrap();
        }
        assert_boxes_read(&path, &mut rng);
    }
}

#[test]
fn noise_depends_on_the_global_index_alone() {
    let (mut rng, pool) = (Rng::with_seed(3), Pool::new(2).unwrap());
    let source = Source::open(&"noise:13x70x41:complex64:5".parse().unwrap(), None).unwrap();
    let whole = View::packed(&Region::whole(source.shape()), Domain::Complex);
    let mut all = vec![0.0f64; whole.span()];
    source.read(&mut Block::new(&mut all, whole), &pool).unwrap();
    let moment = |power| all.iter().map(|real| real.powi(power)).sum::<f64>() / all.len() as f64;
    assert!(all.iter().all(|real| (-1.0..1.0).contains(real)));
    assert!(moment(1).abs() < 0.01 && (moment(2) - 1.0 / 3.0).abs() < 0.01);
    for _ in 0..20 {
        let region = random_box(&mut rng, source.shape());
        let view = random_view(&mut rng, &region, Domain::Complex);
        let (mut found, mut expected) = (vec![0.0; view.span()], vec![0.0; view.span()]);
        source.read(&mut Block::new(&mut found, view), &pool).unwrap();
        Block::new(&mut expected, view).copy_from(&Block::new(&mut all, whole));
        assert_eq!(found, expected);
    }
}

#[test]
fn a_flaw_in_one_box_names_the_first_of_the_whole_array() {
    let (folder, shape) = (tempfile::tempdir().unwrap(), Dims::new(&[40, 3000]));
    let (path, mut values) = (folder.path().join("a.npy"), vec![1.0f32; shape.product()]);
    for (row, column) in [(7, 2900), (8, 1), (30, 5)] {
        values[column * 40 + row] = f32::NAN;
    }
    write_npy(&path, "<f4", true, &shape, bytemuck::cast_slice(&values));
    let view = View::packed(&Region::whole(&shape).with(0, 20..40), Domain::Real);
    let (source, mut reals) = (Source::open(&name(&path), None).unwrap(), vec![0.0f32; view.span()]);
    let error = source.read(&mut Block::new(&mut reals, view), &Pool::new(2).unwrap()).unwrap_err();
    assert!(error.message().ends_with("the first at index [7, 2900]"), "{error}");
}

#[test]
fn a_name_splits_at_its_last_colon_and_slash() {
    let cases = [
        ("a.h5", "a.h5", None),
        ("12:30 é.h5:/g/u", "12:30 é.h5", Some("/g/u")),
        ("run:/a.h5:/u", "run:/a.h5", Some("/u")),
        ("run:/a.npy:/", "run:/a.npy", None),
        ("a.h5://g/./u/", "a.h5", Some("/g/u")),
    ];
    for (text, path, dataset) in cases {
        let expected = ArrayName::File { path: path.into(), dataset: dataset.map(String::from) };
        assert_eq!(text.parse(), Ok(expected.clone()));
        assert_eq!(expected.to_string().parse(), Ok(expected));
    }
    for text in ["", ":/u", "noise:4x4", "noise:4x0:float32", "noise:4:int8", "noise:4:float32:x"] {
        assert!(text.parse::<ArrayName>().is_err(), "{text}");
    }
}
