#include "report/html/page.h"

#include <map>

#include "formats/base64.h"
#include "report/html/page_source.h"
#include "support/text.h"

namespace plumb {
namespace {

/// JSON without its indentation, and without any "<", so that no name can end the script element.
std::string as_script_data(const Json& value) {
  return replaced(json_text(value), "<", "\\u003c");
}

/// Replaces each "{{name}}" of `markup`. What is put in is not searched again.
std::string filled_in(std::string_view markup,
                      const std::map<std::string_view, std::string_view>& parts) {
  std::string page;
  for (size_t open = 0; (open = markup.find("{{")) != std::string_view::npos;) {
    const size_t close = markup.find("}}", open);
    page += markup.substr(0, open);
    page += parts.at(markup.substr(open + 2, close - open - 2));
    markup.remove_prefix(close + 2);
  }
  page += markup;
  return page;
}

}  // namespace

std::string render_page(const Json& report, const Json& details) {
  return filled_in(kPageMarkup.text, {{"style", kPageStyle.text},
                                      {"style_hash", to_base64(kPageStyle.sha256)},
                                      {"script", kPageScript.text},
                                      {"script_hash", to_base64(kPageScript.sha256)},
                                      {"report", as_script_data(report)},
                                      {"details", as_script_data(details)}});
}

}  // namespace plumb
