//! The README's chart: CPU and memory side by side, as SVG.

use crate::contestants::Contestant;
use crate::turn::Figures;

const ROW: usize = 28;
const TOP: usize = 44;
const LONGEST_BAR: f64 = 200.0;

pub fn draw(bars: &[(Contestant, Figures)]) -> String {
    let names = bars.iter().enumerate().map(|(row, (contestant, _))| {
        format!(
            r#"<text x="236" y="{}" text-anchor="end">{}</text>"#,
            TOP + row * ROW + 14,
            contestant.name().replace('`', "")
        )
    });
    let cpu = panel(bars, 248.0, "CPU per record, ns", |figures| figures.cpu_per_record);
    let memory = panel(bars, 516.0, "Peak memory, MiB", |figures| figures.peak_mebibytes);
    let (shapes, height) = (names.chain(cpu).chain(memory).collect::<Vec<_>>().join("\n"), TOP + bars.len() * ROW + 8);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="770" height="{height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
{shapes}
</svg>
"##
    )
}

fn panel(bars: &[(Contestant, Figures)], left: f64, title: &str, figure: fn(&Figures) -> f64) -> Vec<String> {
    let largest = bars.iter().map(|(_, figures)| figure(figures)).fold(1.0, f64::max);
    let shapes = bars.iter().enumerate().map(|(row, (contestant, figures))| {
        let (value, top) = (figure(figures), TOP + row * ROW);
        let (width, colour) = (
            LONGEST_BAR * value / largest,
            if contestant.name().starts_with("Router") { "#0969da" } else { "#8c959f" },
        );
        let label = format!(r#"<text x="{:.0}" y="{}">{value:.0}</text>"#, left + width + 6.0, top + 14);
        format!(r#"<rect x="{left}" y="{top}" width="{width:.0}" height="19" fill="{colour}"/>{label}"#)
    });
    [format!(r#"<text x="{left}" y="26" font-weight="bold">{title}</text>"#)].into_iter().chain(shapes).collect()
}
