// A report as a web page or as Graphviz text. Names come from the model, so none may become markup.
#include "cli/report.h"
#include "cli/trace.h"

namespace ingot::cli {
namespace {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

constexpr PageFile kPageFiles[] = {
#include "cli/page_files.inc"
};

bool describes(const Trace& trace, const Json& engine, const Json& plan) {
  const Json& steps = field(plan, "steps");
  if (text(engine, "device") != trace.device || text(plan, "name") != trace.method ||
      steps.size() != trace.steps.size()) {
    return false;
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    if (text(steps[i], "label") != trace.steps[i].tactic) return false;
  }
  return true;
}

void add_times(Json& report, const Trace& trace) {
  for (Json& engine : report["engines"]) {
    for (Json& plan : engine["methods"]) {
      if (!describes(trace, engine, plan)) continue;
      for (size_t i = 0; i < trace.steps.size(); ++i) {
        const TimedStep& step = trace.steps[i];
        plan["steps"][i].update(
            {{"seconds", step.seconds}, {"flops", step.flops}, {"bytes", step.bytes}});
      }
      return;
    }
  }
  fmt::print(stderr,
             "warning: the times are of another engine than the file's, and are left out\n");
}

std::string as_script_data(const Json& json) {
  std::string escaped;
  for (const char letter : json.dump(-1, ' ', true, Json::error_handler_t::replace)) {
    escaped += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return escaped;
}

std::string dot_escaped(const std::string& name) {
  std::string escaped;
  for (const char letter : name) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    if (letter == '&') {
      escaped += "&amp;";
    } else {
      escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return escaped;
}

std::string dot_cluster(const Json& engine, const Json& plan, int number) {
  std::string dot =
      fmt::format("  subgraph cluster_{} {{\n    label=\"{} on {}\";\n", number,
                  dot_escaped(text(plan, "name")), dot_escaped(text(engine, "target")));
  const Json& steps = field(plan, "steps");
  for (size_t index = 0; index < steps.size(); ++index) {
    const Json& step = steps[index];
    dot += fmt::format("    s{}_{} [label=\"{}\\n{}\\n{}\", fillcolor=\"{}\"];\n", number, index,
                       dot_escaped(text(step, "label")), dot_escaped(text(step, "module")),
                       dot_escaped(text(step, "result")),
                       text(step, "kernel") == "host_call" ? "#fbd7b5" : "#d9e7fb");
    for (const Json& earlier : field(step, "after")) {
      dot += fmt::format("    s{0}_{1} -> s{0}_{2};\n", number, earlier.get<size_t>(), index);
    }
  }
  return dot + "  }\n";
}

}  // namespace

std::string html_page(const Json& report, const std::string& title, const Trace* trace) {
  Json data = report;
  data["title"] = title;
  if (trace != nullptr) add_times(data, *trace);

  std::string page;
  for (const PageFile& file : kPageFiles) {
    if (file.name == "page.html") page = file.text;
  }
  const auto fill = [&page](std::string_view name, std::string_view contents) {
    const std::string slot = fmt::format("/* {} */", name);
    if (const size_t at = page.find(slot); at != page.npos) page.replace(at, slot.size(), contents);
  };
  for (const PageFile& file : kPageFiles) fill(file.name, file.text);
  fill("report", as_script_data(data));  // last, so that nothing in it is taken for a slot
  return page;
}

std::string dot_graph(const Json& report) {
  std::string dot = "digraph ingot {\n  node [shape=box, style=\"filled,rounded\"];\n";
  int number = 0;
  for (const Json& engine : field(report, "engines")) {
    for (const Json& plan : field(engine, "methods")) dot += dot_cluster(engine, plan, number++);
  }
  return dot + "}\n";
}

}  // namespace ingot::cli
