// The HTML page of `diff --html`, with plots of error and bits by layer. The page has no script and
// forbids any, and every name from a file goes through `escaped`.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "weightcast/diff.h"

namespace weightcast {
namespace {

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --faint: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 66em; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.4em; } h2 { font-size: 1.1em; margin: 1.6em 0 .3em; }
h1, li, td:first-child { overflow-wrap: anywhere; }
svg { width: 100%; } svg text { font-size: 12px; fill: currentColor; }
svg line { stroke: var(--faint); } .mark:hover { stroke: currentColor; stroke-width: 2; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .15em .6em; text-align: right; border-bottom: 1px solid var(--faint); }
th, td + td { white-space: nowrap; }
th:first-child, td:first-child { text-align: left; padding-left: 0; }
.key { margin-right: 1.2em; white-space: nowrap; }
</style>
)";

// Okabe and Ito's colours, which stay apart for colour-blind readers, and then some more.
constexpr auto palette =
    std::to_array<std::string_view>({"#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7",
                                     "#56b4e9", "#b8a800", "#8c6bd1", "#8c564b", "#888888"});

constexpr double page_width = 1000;
constexpr double plot_left = 64;
constexpr double plot_width = page_width - plot_left - 8;
constexpr double plot_top = 10;
constexpr double plot_height = 210;
constexpr double plot_bottom = plot_top + plot_height;

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return html;
}

/// Sorts "blocks.2" before "blocks.10".
std::string sort_key(std::string_view name) {
  constexpr std::size_t width = 20;
  std::string key;
  while (!name.empty()) {
    const std::size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    if (digits > 0) key.append(width - std::min(digits, width), '0');
    key += name.substr(0, std::max<std::size_t>(digits, 1));
    name.remove_prefix(std::max<std::size_t>(digits, 1));
  }
  return key;
}

/// The name up to its first number, or else its first component.
std::string_view block_of(std::string_view name) {
  static const Pattern numbered(R"(^((?:.*?[./])??\d+)[./])");
  const auto found = numbered.groups_in(name);
  return found ? found->front() : name.substr(0, name.find('.'));
}

double bits_per_weight(std::uint64_t bytes, std::uint64_t elements) {
  return elements == 0 ? 0 : 8 * static_cast<double>(bytes) / static_cast<double>(elements);
}

double bits_in(const Tensor& tensor) {
  return bits_per_weight(tensor.stored_bytes(), tensor.elements());
}

std::string percent(double share) { return fmt::format("{:.3g}%", 100 * share); }

/// Why a pair has no place on the scale of errors; empty if it has.
std::string trouble_with(const TensorDiff& pair) {
  if (!pair.obstacle.empty()) return pair.obstacle;
  if (pair.loss.non_finite_mismatches > 0) return "NaN or infinity on one side";
  return std::isfinite(pair.loss.relative_error()) ? "" : "all zero in A only";
}

std::string error_text(const TensorDiff& pair) {
  const std::string trouble = trouble_with(pair);
  if (!trouble.empty()) return escaped(trouble);
  return pair.identical ? "identical" : percent(pair.loss.relative_error());
}

class Page {
 public:
  explicit Page(const Diff& diff) : diff_(diff) {
    std::multimap<std::string, const TensorDiff*> sorted;
    for (const TensorDiff& pair : diff.tensors) sorted.emplace(sort_key(pair.name), &pair);
    for (const auto& [key, pair] : sorted) all_.push_back(pair);
    // Norms, biases and small tables that did not change would only crowd the plots.
    std::ranges::copy_if(all_, std::back_inserter(plotted_), [](const TensorDiff* pair) {
      return !pair->identical || (pair->a.shape().size() > 1 && pair->a.elements() > 1024);
    });
    if (plotted_.empty()) plotted_ = all_;
    for (const TensorDiff* pair : plotted_) colours_[pair->b.stored_type()];
    std::size_t next = 0;
    for (auto& [type, colour] : colours_) colour = palette[next++ % palette.size()];
  }

  std::string html(const std::string& title_a, const std::string& title_b) {
    out_ = page_head;
    const std::string title = escaped(title_b) + " against " + escaped(title_a);
    put("<title>{0}</title></head><body>\n<h1>{0}</h1>\n", title);
    put_summary();
    if (!plotted_.empty()) {
      put_errors();
      put_bits();
    }
    put_list("Notes", diff_.notes);
    put_list("Missing from " + title_b, diff_.only_in_a);
    put_list("Missing from " + title_a, diff_.only_in_b);
    put_table();
    put("</body></html>\n");
    return std::move(out_);
  }

 private:
  template <typename... Args>
  void put(fmt::format_string<Args...> format, Args&&... args) {
    out_ += fmt::format(format, std::forward<Args>(args)...);
  }

  double slot_width() const { return plot_width / static_cast<double>(plotted_.size()); }
  double left_of(std::size_t i) const { return plot_left + static_cast<double>(i) * slot_width(); }

  void put_summary() {
    const auto bits = [&](const Tensor TensorDiff::* side) {
      std::uint64_t bytes = 0;
      std::uint64_t elements = 0;
      for (const TensorDiff& pair : diff_.tensors) {
        bytes += (pair.*side).stored_bytes();
        elements += (pair.*side).elements();
      }
      return fmt::format("{} at {:.2f} bits per weight", size_text(bytes),
                         bits_per_weight(bytes, elements));
    };
    put("<p id=\"summary\">{} compared, {} identical, {} missing. RMS error {} overall. A, the "
        "original, has {}; B has {}.</p>\n<p>Type in B: ",
        counted(all_.size(), "tensor"),
        std::ranges::count(diff_.tensors, true, &TensorDiff::identical),
        diff_.only_in_a.size() + diff_.only_in_b.size(), percent(diff_.total.relative_error()),
        bits(&TensorDiff::a), bits(&TensorDiff::b));
    for (const auto& [type, colour] : colours_) {
      put("<span class=\"key\"><span style=\"color:{}\">&#9632;</span> {}</span> ", colour,
          escaped(type));
    }
    put("</p>\n");
  }

  void open_plot(std::string_view id, std::string_view heading) {
    put("<h2>{0}</h2>\n<svg id=\"{1}\" role=\"img\" aria-label=\"{0}\" viewBox=\"0 0 {2} {3}\">\n",
        heading, id, page_width, plot_bottom + 24);
  }

  void put_level(double y, std::string_view label) {
    put("<line x1=\"{}\" x2=\"{}\" y1=\"{:.1f}\" y2=\"{:.1f}\"/>", plot_left,
        plot_left + plot_width, y, y);
    put("<text x=\"{}\" y=\"{:.1f}\" text-anchor=\"end\">{}</text>\n", plot_left - 6, y + 4, label);
  }

  /// Labels as many blocks as there is room for.
  void close_plot() {
    constexpr double letter_width = 7;
    double taken = 0;
    for (std::size_t i = 0; i < plotted_.size(); ++i) {
      const std::string_view block = block_of(plotted_[i]->name);
      const double end = left_of(i) + letter_width * static_cast<double>(block.size() + 1);
      if ((i > 0 && block == block_of(plotted_[i - 1]->name)) || left_of(i) < taken ||
          end > page_width) {
        continue;
      }
      taken = end;
      put("<line x1=\"{0:.1f}\" x2=\"{0:.1f}\" y1=\"{1}\" y2=\"{2}\"/>", left_of(i), plot_top,
          plot_bottom + 20);
      put("<text x=\"{:.1f}\" y=\"{}\">{}</text>\n", left_of(i) + 3, plot_bottom + 18,
          escaped(block));
    }
    put("</svg>\n");
  }

  /// Ends a mark's tag, and gives it the text that shows under the pointer.
  void close_mark(std::string_view tag, const TensorDiff& pair) {
    put(" class=\"mark\" fill=\"{}\"><title>{}\n{}, {:.2f} bits: {}</title></{}>\n",
        colours_.at(pair.b.stored_type()), escaped(pair.name), escaped(pair.b.stored_type()),
        bits_in(pair.b), error_text(pair), tag);
  }

  /// Plots the errors on a logarithmic scale, between a line for no error and one for what cannot
  /// be measured.
  void put_errors() {
    std::vector<double> powers;
    bool has_trouble = false;
    for (const TensorDiff* pair : plotted_) {
      const double error = pair->loss.relative_error();
      has_trouble = has_trouble || !trouble_with(*pair).empty();
      if (error > 0 && trouble_with(*pair).empty()) powers.push_back(std::log10(error));
    }
    const int low = powers.empty() ? -3 : static_cast<int>(std::floor(std::ranges::min(powers)));
    const int high =
        powers.empty() ? 0 : static_cast<int>(std::floor(std::ranges::max(powers))) + 1;
    const double bottom = plot_bottom - 24;
    const double top = plot_top + (has_trouble ? 24 : 0);
    const auto height_of = [&](double error) {
      return bottom - (bottom - top) * (std::log10(error) - low) / (high - low);
    };
    open_plot("error", "RMS error by layer");
    put_level(plot_bottom, "none");
    if (has_trouble) put_level(plot_top, "no figure");
    for (int power = low; power <= high; power += 1 + (high - low) / 10) {
      for (const double factor : {1, 2, 5}) {
        if (factor > 1 && (power == high || high - low > 3)) break;
        const double level = factor * std::pow(10, power);
        put_level(height_of(level), percent(level));
      }
    }
    for (std::size_t i = 0; i < plotted_.size(); ++i) {
      const TensorDiff& pair = *plotted_[i];
      const double error = pair.loss.relative_error();
      const double y = !trouble_with(pair).empty() ? plot_top
                       : error > 0                 ? height_of(error)
                                                   : plot_bottom;
      put("<circle cx=\"{:.2f}\" cy=\"{:.1f}\" r=\"{:.1f}\"", left_of(i) + slot_width() / 2, y,
          std::clamp(slot_width() / 2, 2.0, 4.0));
      close_mark("circle", pair);
    }
    close_plot();
  }

  void put_bits() {
    double most = 4;
    for (const TensorDiff* pair : plotted_) {
      while (most < bits_in(pair->b)) most *= 2;
    }
    open_plot("bits", "Bits per weight in B by layer");
    for (int quarter = 0; quarter <= 4; ++quarter) {
      put_level(plot_bottom - plot_height * quarter / 4, fmt::to_string(most * quarter / 4));
    }
    for (std::size_t i = 0; i < plotted_.size(); ++i) {
      const double height = plot_height * bits_in(plotted_[i]->b) / most;
      put("<rect x=\"{:.2f}\" y=\"{:.1f}\" width=\"{:.3f}\" height=\"{:.1f}\"",
          left_of(i) + slot_width() / 10, plot_bottom - height, slot_width() * 0.8, height);
      close_mark("rect", *plotted_[i]);
    }
    close_plot();
  }

  void put_list(const std::string& heading, const std::vector<std::string>& items) {
    if (items.empty()) return;
    put("<h2>{}</h2>\n<ul>\n", escaped(heading));
    for (const std::string& item : items) put("<li>{}</li>\n", escaped(item));
    put("</ul>\n");
  }

  void put_table() {
    put("<h2>All tensors, worst first</h2>\n<table><thead><tr><th>name<th>shape<th>A<th>B"
        "<th>bits in B<th>RMS error<th>max error</thead><tbody>\n");
    for (const TensorDiff& pair : diff_.tensors) {
      put("<tr><td>{}<td>{}<td>{}<td>{}<td>{:.2f}<td>{}<td>{}\n", escaped(pair.name),
          shape_text(pair.a.shape()), escaped(pair.a.stored_type()), escaped(pair.b.stored_type()),
          bits_in(pair.b), error_text(pair),
          pair.obstacle.empty() ? fmt::format("{:.3g}", pair.loss.max_error) : "");
    }
    put("</tbody></table>\n");
  }

  const Diff& diff_;
  std::vector<const TensorDiff*> all_;
  std::vector<const TensorDiff*> plotted_;
  std::map<std::string_view, std::string_view> colours_;
  std::string out_;
};

}  // namespace

std::string to_html(const Diff& diff, const std::string& title_a, const std::string& title_b) {
  return Page(diff).html(title_a, title_b);
}

}  // namespace weightcast
