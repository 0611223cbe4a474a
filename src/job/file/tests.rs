use serde_json::json;

use super::*;

const HEAD: &str = "input = 'a.h5:/u'\noutput = 'b.h5'\n";

fn parse(text: &str) -> Result<Job> {
    JobFile { path: "/jobs/job.toml".into(), text: text.to_owned(), matched: None }.job()
}

fn steps(text: &str) -> Vec<Step> {
    parse(&format!("{HEAD}{text}")).unwrap().steps
}

#[test]
fn every_key_reaches_the_job_and_paths_start_at_the_file() {
    let job = parse(
        "version = 1\ninput = 'in/a.h5:/u'\noutput = '/out/b.csv'\nmemory = '2GiB'\nscratch = '../s'\ngrid = [2, 3]\n\
         threads = 4\noverwrite = true\nprecision = 'single'\nfill = -1\nemit = 'abs'\ncheck = false\n\
         [[step]]\nop = 'dct'\ntype = 3\naxes = [0, -1]\nshape = [8, 1_000]\nnorm = 'ortho'\n\
         [[step]]\nop = 'multiply'\nwith = 'm.npy'\n\
         [[step]]\nop = 'propagate'\nwavelength = '633nm'\npitch = 2e-6\ndistance = -1\nno_band_limit = true\n\
         [[step]]\nop = 'power'\nbox = [1, '2mm']\nwindow = 'cic'\nplot = 'p.png'",
    );
    let job = job.unwrap();
    // Checkpoints know their job by this form of its steps.
    let steps = json!([
        { "op": "dct", "axes": [0, -1], "shape": [8, 1000], "norm": "ortho", "type": 3 },
        { "op": "multiply", "with": "/jobs/m.npy" },
        { "op": "propagate", "wavelength": 633e-9, "pitch": 2e-6, "distance": -1.0, "pad": 2.0, "no_band_limit": true },
        { "op": "power", "box": [1.0, 2e-3], "window": "cic", "plot": "/jobs/p.png" },
    ]);
    assert_eq!(crate::job::checkpoint::format::options(&job)[0], steps);
    assert_eq!(json!([job.input, job.output, job.scratch]), json!(["/jobs/in/a.h5:/u", "/out/b.csv", "/jobs/../s"]));
    assert_eq!(json!([job.memory, job.grid, job.threads]), json!([2u64 << 30, [2, 3], 4]));
    assert_eq!(json!([job.precision, job.fill, job.emit]), json!(["single", -1.0, "abs"]));
    assert_eq!((job.overwrite, job.check, job.file), (true, false, Some("/jobs/job.toml".into())));
    let job = parse("input = 'noise:4x4:float32'\noutput = 'b.h5'").unwrap();
    assert_eq!((&*job.input, &*job.output, job.check), ("noise:4x4:float32", "/jobs/b.h5", true));
}

#[test]
fn a_value_may_be_spelt_as_its_flag() {
    for (flag, toml) in [
        ("axes = '0, -1'\nshape = '4x6'", "axes = [0, -1]\nshape = [4, 6]"),
        ("axes = -1\nshape = 0x10", "axes = [-1]\nshape = [16]"),
        ("no_shift = true", "shift = false"),
        ("no_shift = false", ""),
        ("NORM = 'Ortho'\nNo-Shift = true", "norm = 'ortho'\nshift = false"),
    ] {
        assert_eq!(
            steps(&format!("[[step]]\nop = 'ifft'\n{flag}")),
            steps(&format!(
                "step = [{{op = 'ifft'{}}}]",
                toml.lines().map(|line| format!(", {line}")).collect::<String>()
            ))
        );
    }
    assert_eq!(steps("[[step]]\nop = 'convert'"), []);
}

#[test]
fn an_error_gives_its_line_and_what_was_meant() {
    for (text, line, advice) in [
        ("memroy = '1GiB'", 3, "did you mean `memory`?"),
        ("[[steps]]\nop = 'fft'", 3, "did you mean `step`?"),
        ("[step]\nop = 'fft'", 3, "[[step]]"),
        ("op = 'fft'", 3, "[[step]]"),
        ("[[step]]\nop = 'fft'\n\n[[step]]\nop = 'ifft'\naxis = 0", 8, "did you mean `axes`?"),
        ("[[step]]\nop = 'fftn'", 4, "did you mean `fft`?"),
        ("[[step]]\nop = 'fft'\naxes = 0\nAXES = 1", 6, "twice"),
        ("[[step]]\nopp = 'fft'", 4, "did you mean `op`?"),
        ("[[step]]\naxes = 0", 3, "has no `op`"),
        ("[[step]]\nop = 'fft'\nnorm = 'orthonormal'", 5, "did you mean `ortho`?"),
        ("[[step]]\nop = 'fft'\ntype = 2", 5, "unknown key `type`"),
        ("[[step]]\nop = 'fft'\noverwrite = true", 5, "above the first [[step]]"),
        ("[[step]]\nop = 'fft'\nshift = true\nno_shift = true", 6, "contradicts"),
        ("[[step]]\nop = 'fft'\nshape = [4, 0]", 5, "1 or more"),
        ("[[step]]\nop = 'fft'\nshape = [4.5]", 5, "whole numbers"),
        ("[[step]]\nop = 'fft'\naxes = []", 5, "axis numbers"),
        ("[[step]]\nop = 'dct'\ntype = 257", 5, "1, 2, 3 or 4"),
        ("[[step]]\nop = 'propagate'\nwavelenght = 1", 5, "did you mean `wavelength`?"),
        ("[[step]]\nop = 'propagate'\nno_band_limt = true", 5, "did you mean `no_band_limit`?"),
        ("[[step]]\nop = 'propagate'\nwavelength = 1\npitch = 1", 3, "has no `distance`"),
        ("[[step]]\nop = 'propagate'\nwavelength = nan", 5, "a length"),
        ("[[step]]\nop = 'multiply'\nwith = \"data\\test.h5\"", 5, "write paths with /"),
        ("[[step]]\nop = 'multiply'\nwith = 'noise:4'", 5, "noise:SHAPE:DTYPE"),
        ("version = 2\nnovelty = 1", 3, "only version"),
        ("memory = 4GiB", 3, "between quotes"),
        ("memory = '4 gallons'", 3, "a size"),
        ("overwrite = 'false'", 3, "true or false"),
        ("scratch = “s”", 3, "straight quotes"),
        ("\u{a0}fill = 0", 3, "no-break"),
        ("input = 'again.h5'", 3, "once"),
    ] {
        let error = parse(&format!("{HEAD}{text}")).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("/jobs/job.toml, line {line}: ")) && error.contains(advice),
            "{text}\n{error}"
        );
    }
    assert!(parse("input = 'a.h5'").unwrap_err().message().ends_with("has no `output`"));
}

#[test]
fn marks_encodings_and_line_ends_change_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.toml");
    let read = |bytes: &[u8]| std::fs::write(&path, bytes).map(|()| JobFile::read(&path)?.job()).unwrap();
    let text = "input = 'é.h5'\noutput = 'b.h5'\n[[step]]\nop = 'fft'\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = read(text.as_bytes()).unwrap();
    for bytes in [windows.as_bytes(), &wide, &[b"# 2 \xb5m\n", text.as_bytes()].concat()] {
        assert_eq!(read(bytes).as_ref(), Ok(&expected));
    }
    assert!(read(format!("{windows}axis = 0").as_bytes()).unwrap_err().message().contains("line 5"));
    assert!(read(b"input = '\xe9.h5'").unwrap_err().message().contains("not UTF-8"));
    assert!(read(b"\x89HDF\r\n\x1a\n\0\0").unwrap_err().message().contains("not text"));
}

#[test]
fn damaged_files_never_panic() {
    let text: Vec<char> = format!("{HEAD}grid = [2]\n[[step]]\nop = 'power'\nbox = [1, '2µm']\n").chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let refused = (0..3000).filter(|_| {
        let mut text = text.clone();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..text.len());
            text[place] = random.choice(['é', '\n', '[', ']', '=', '"', '\'', '.', '\\', '{', '0', ' ']).unwrap();
        }
        parse(&String::from_iter(text)).is_err()
    });
    assert!((2000..3000).contains(&refused.count()));
}
