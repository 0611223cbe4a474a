//! Pixels, lines and text. The font is built in, so a picture is the same on every machine.

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

pub type Colour = [u8; 3];

pub const INK: Colour = [32, 32, 32];
pub const LETTER_WIDTH: f64 = get_raster_width(FontWeight::Regular, RasterHeight::Size20) as f64;
pub const LETTER_HEIGHT: f64 = RasterHeight::Size20.val() as f64;

/// x to the right and y downwards, in pixels.
pub type Pixel = (f64, f64);

/// Which part of a text lies at its anchor.
#[derive(Clone, Copy)]
pub enum Align {
    Start,
    Middle,
    End,
}

pub struct Canvas {
    width: usize,
    height: usize,
    pixels: Vec<Colour>,
}

impl Canvas {
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height, pixels: vec![[255; 3]; width * height] }
    }

    /// Lays a colour over one pixel, unless that is off the canvas.
    pub fn blend(&mut self, (x, y): Pixel, colour: Colour, opacity: f64) {
        if (0.0..self.width as f64).contains(&x) && (0.0..self.height as f64).contains(&y) {
            for (old, new) in self.pixels[y as usize * self.width + x as usize].iter_mut().zip(colour) {
                *old = (f64::from(*old) * (1.0 - opacity) + f64::from(new) * opacity).round() as u8;
            }
        }
    }

    /// A stroke with round ends and smooth edges. Whole coordinates are the middles of pixels.
    pub fn line(&mut self, from: Pixel, to: Pixel, thickness: f64, colour: Colour) {
        let (dx, dy) = (to.0 - from.0, to.1 - from.1);
        let span = |a: f64, b: f64| (a.min(b) - thickness) as usize..=(a.max(b) + thickness) as usize;
        for y in span(from.1, to.1) {
            for x in span(from.0, to.0) {
                let (px, py) = (x as f64 - from.0, y as f64 - from.1);
                let along = ((px * dx + py * dy) / (dx * dx + dy * dy).max(1e-9)).clamp(0.0, 1.0);
                let distance = (px - along * dx).hypot(py - along * dy);
                self.blend((x as f64, y as f64), colour, (thickness / 2.0 + 0.5 - distance).clamp(0.0, 1.0));
            }
        }
    }

    /// Text that runs to the right, its height centred on the anchor.
    pub fn text(&mut self, (x, y): Pixel, align: Align, text: &str) {
        self.write(text, align, |along, down| (x.round() + along, y.round() + down));
    }

    /// Text that runs upwards, centred on the anchor.
    pub fn upright_text(&mut self, (x, y): Pixel, text: &str) {
        self.write(text, Align::Middle, |along, down| (x.round() + down, y.round() - along));
    }

    fn write(&mut self, text: &str, align: Align, place: impl Fn(f64, f64) -> Pixel) {
        let start = -(text.chars().count() as f64 * LETTER_WIDTH * f64::from(align as u8) / 2.0).round();
        let raster = |letter| get_raster(letter, FontWeight::Regular, RasterHeight::Size20);
        for (count, glyph) in text.chars().filter_map(|letter| raster(letter).or(raster('?'))).enumerate() {
            for (y, row) in glyph.rows().enumerate() {
                for (x, &cover) in row.iter().enumerate() {
                    let at = place(start + count as f64 * LETTER_WIDTH + x as f64, y as f64 - LETTER_HEIGHT / 2.0);
                    self.blend(at, INK, f64::from(cover) / 255.0);
                }
            }
        }
    }

    /// A heading, which loses its beginning if it is too long.
    pub fn title(&mut self, title: &str) {
        let excess = title.chars().count().saturating_sub(self.width / LETTER_WIDTH as usize - 2);
        let shown = match excess {
            0 => title.to_owned(),
            _ => "...".chars().chain(title.chars().skip(excess + 3)).collect(),
        };
        self.text((self.width as f64 / 2.0, LETTER_HEIGHT), Align::Middle, &shown);
    }

    pub fn png(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.width as u32, self.height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(self.pixels.as_flattened()));
        written.expect("the pixels fill the picture, and memory takes every write");
        bytes
    }
}
