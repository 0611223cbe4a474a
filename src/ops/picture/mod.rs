//! Labelled PNG pictures: a map in false colour, and a curve.

mod canvas;
mod ruler;
mod scale;

use canvas::{Align, Canvas, Colour, INK, LETTER_HEIGHT, LETTER_WIDTH, Pixel};
pub use ruler::Ruler;
pub use scale::AxisScale;

/// An upper bound on the memory that drawing takes.
pub const DRAWING_BYTES: usize = 8 << 20;

/// The longest side of a map or a curve, in pixels.
const SIDE: usize = 768;
const SHORTEST_SIDE: usize = 160;
const TICK: f64 = 5.0;
const TOP: f64 = 2.0 * LETTER_HEIGHT;
const BOTTOM: f64 = 3.0 * LETTER_HEIGHT;
const BAR_WIDTH: f64 = 20.0;
const GRID: Colour = [228, 228, 228];
const CURVE: Colour = [24, 88, 168];

/// An axis with its name.
pub struct PlotAxis {
    name: String,
    scale: AxisScale,
    /// Of an axis of indices, which it labels.
    ruler: Option<Ruler>,
}

/// The colours of a map.
#[derive(Clone, Copy)]
pub enum Palette {
    /// From dark to bright.
    Rising,
    /// From blue through white to red.
    Diverging,
    /// Its ends meet.
    Cyclic,
}

impl Palette {
    fn colour(self, fraction: f64) -> Colour {
        let colour = match self {
            Self::Rising => colorous::INFERNO.eval_continuous(fraction),
            Self::Diverging => colorous::RED_BLUE.eval_continuous(1.0 - fraction),
            Self::Cyclic => colorous::SINEBOW.eval_continuous(fraction),
        };
        colour.into_array()
    }
}

impl PlotAxis {
    pub fn of_values(name: &str, scale: AxisScale) -> Self {
        Self { name: name.to_owned(), scale, ruler: None }
    }

    pub fn of_cells(ruler: Ruler) -> Self {
        Self { name: ruler.name.clone(), scale: AxisScale::of_indices(ruler.len), ruler: Some(ruler) }
    }

    fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        self.ruler.as_ref().map_or_else(|| self.scale.ticks(most), |ruler| ruler.ticks(most))
    }

    /// As many as stand side by side.
    fn ticks_across(&self, width: f64) -> Vec<(f64, String)> {
        let fitting = |letters: usize| self.ticks((width / (letters as f64 * LETTER_WIDTH)) as usize);
        let longest = fitting(9).iter().map(|tick| tick.1.len()).max().unwrap_or(0);
        fitting(9.max(longest + 2))
    }

    fn ticks_over(&self, height: f64) -> Vec<(f64, String)> {
        self.ticks(((height / (3.0 * LETTER_HEIGHT)) as usize).max(4))
    }

    /// The room that its labels and name take when it stands upright.
    fn margin(&self, height: f64) -> f64 {
        let letters = self.ticks_over(height).iter().map(|tick| tick.1.len()).max().unwrap_or(0);
        letters as f64 * LETTER_WIDTH + 2.0 * TICK + 2.0 * LETTER_HEIGHT
    }
}

/// A rectangle of a canvas, whose top is at [`TOP`].
#[derive(Clone, Copy)]
struct PlotArea {
    left: f64,
    width: f64,
    height: f64,
}

impl PlotArea {
    /// The point at these fractions of the width and the height, from the top left.
    fn at(&self, across: f64, down: f64) -> Pixel {
        (self.left - 0.5 + across * self.width, TOP - 0.5 + down * self.height)
    }

    fn paint(&self, canvas: &mut Canvas, colour: impl Fn(f64, f64) -> Colour) {
        for y in (0..self.height as usize).map(|y| y as f64) {
            for x in (0..self.width as usize).map(|x| x as f64) {
                canvas.blend((self.left + x, TOP + y), colour((x + 0.5) / self.width, (y + 0.5) / self.height), 1.0);
            }
        }
    }

    fn outline(&self, canvas: &mut Canvas) {
        let (left, right, top, bottom) = (self.left - 1.0, self.left + self.width, TOP - 1.0, TOP + self.height);
        let corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)];
        corners.windows(2).for_each(|side| canvas.line(side[0], side[1], 1.0, INK));
    }

    /// Draws an axis under the frame, and gives the x of its ticks.
    fn label_below(&self, canvas: &mut Canvas, axis: &PlotAxis) -> Vec<f64> {
        let bottom = TOP + self.height;
        canvas.text((self.left + self.width / 2.0, bottom + 2.1 * LETTER_HEIGHT), Align::Middle, &axis.name);
        let draw = |(value, label): (f64, String)| {
            let x = self.at(axis.scale.fraction(value), 0.0).0.round();
            canvas.line((x, bottom), (x, bottom + TICK), 1.0, INK);
            canvas.text((x, bottom + TICK + 0.6 * LETTER_HEIGHT), Align::Middle, &label);
            x
        };
        axis.ticks_across(self.width).into_iter().map(draw).collect()
    }

    /// Draws an axis on the left or the right of the frame, and gives the y of its ticks.
    fn label_beside(&self, canvas: &mut Canvas, axis: &PlotAxis, on_left: bool, rises: bool) -> Vec<f64> {
        let (edge, outward, align) =
            if on_left { (self.left - 1.0, -1.0, Align::End) } else { (self.left + self.width, 1.0, Align::Start) };
        let name_at = edge + outward * (axis.margin(self.height) - LETTER_HEIGHT);
        canvas.upright_text((name_at, TOP + self.height / 2.0), &axis.name);
        let draw = |(value, label): (f64, String)| {
            let fraction = axis.scale.fraction(value);
            let y = self.at(0.0, if rises { 1.0 - fraction } else { fraction }).1.round();
            canvas.line((edge, y), (edge + outward * TICK, y), 1.0, INK);
            canvas.text((edge + outward * 2.0 * TICK, y), align, &label);
            y
        };
        axis.ticks_over(self.height).into_iter().map(draw).collect()
    }
}

/// The pixels that a map gives to `len` cells, if its longer side has `longest`.
///
/// Cells are square, and take whole pixels where they are few; but a sliver is widened.
pub fn side(len: usize, longest: usize) -> usize {
    let zoom = if longest <= SIDE { (SIDE / longest) as f64 } else { SIDE as f64 / longest as f64 };
    ((len as f64 * zoom).round() as usize).max(SHORTEST_SIDE)
}

/// A map of cells with row 0 at the top, beside its colour bar. `value(row, column)` is asked for each pixel.
pub fn map(
    title: &str,
    rulers: [Ruler; 2],
    bar: &PlotAxis,
    palette: Palette,
    value: impl Fn(usize, usize) -> f64,
) -> Vec<u8> {
    let shape = rulers.each_ref().map(|ruler| ruler.len);
    let [height, width] = shape.map(|len| side(len, shape[0].max(shape[1])) as f64);
    let [rows, columns] = rulers.map(PlotAxis::of_cells);
    let frame = PlotArea { left: rows.margin(height), width, height };
    let strip = PlotArea { left: frame.left + width + 3.0 * LETTER_WIDTH, width: BAR_WIDTH, height };

    let mut canvas =
        Canvas::new((strip.left + BAR_WIDTH + bar.margin(height)) as usize, (TOP + height + BOTTOM) as usize);
    let cell = |fraction: f64, len: usize| (fraction * len as f64) as usize;
    frame.paint(&mut canvas, |x, y| palette.colour(bar.scale.fraction(value(cell(y, shape[0]), cell(x, shape[1])))));
    strip.paint(&mut canvas, |_, y| palette.colour(1.0 - y));
    frame.label_below(&mut canvas, &columns);
    frame.label_beside(&mut canvas, &rows, true, false);
    strip.label_beside(&mut canvas, bar, false, true);
    frame.outline(&mut canvas);
    strip.outline(&mut canvas);
    canvas.title(title);
    canvas.png()
}

/// A curve through points that are in order of x.
pub fn curve(title: &str, x: &PlotAxis, y: &PlotAxis, points: impl ExactSizeIterator<Item = (f64, f64)>) -> Vec<u8> {
    let (width, height) = (SIDE as f64, (SIDE * 5 / 8) as f64);
    let frame = PlotArea { left: y.margin(height), width, height };
    let mut canvas = Canvas::new((frame.left + width + 4.0 * LETTER_WIDTH) as usize, (TOP + height + BOTTOM) as usize);
    for x in frame.label_below(&mut canvas, x) {
        canvas.line((x, TOP), (x, TOP + height - 1.0), 1.0, GRID);
    }
    for y in frame.label_beside(&mut canvas, y, true, true) {
        canvas.line((frame.left, y), (frame.left + width - 1.0, y), 1.0, GRID);
    }
    let has_dots = points.len() <= 64;
    let mut last = None;
    for point in points.map(|point| frame.at(x.scale.fraction(point.0), 1.0 - y.scale.fraction(point.1))) {
        canvas.line(last.unwrap_or(point), point, 1.8, CURVE);
        if has_dots {
            canvas.line(point, point, 6.0, CURVE);
        }
        last = Some(point);
    }
    frame.outline(&mut canvas);
    canvas.title(title);
    canvas.png()
}
