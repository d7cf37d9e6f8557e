#include "core/text/private_data.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/text/pattern.h"

namespace weightcast::private_data {
namespace {

// Patterns for keys. Those of credentials and paths are matched against a key's end.

/// Whatever these hold is a credential.
constexpr std::array credential_keys{
    R"((api|access|secret|private|account|license|wandb|openai|civitai)[_-]?key([_-]?id)?)",
    R"((hub|hf|huggingface|auth|access|api|refresh|session|bearer|secret|security)[_-]?token)",
    R"((github|gitlab|wandb|civitai|modelscope|slack|discord|telegram)[_-]?token)",
    R"(secret|passw(or)?d|passphrase|credentials?|authorization|bearer)"};

/// These keys hold a credential only if the value looks random, as that of `bos_token` does not.
/// `widgets_values` is where ComfyUI lists a node's settings without their names.
constexpr std::array doubtful_keys{"token|key|auth|cookie|wandb login|widgets_values"};

constexpr std::array path_keys{
    "(path|dir|directory|folder|file|root|ckpt|checkpoint|resume|data|dataset|output)s?"};

constexpr std::array free_text_keys{
    "triggers?|(trigger|trained|activation)[_ ]?(word|phrase|text)s?",
    R"((^|[._])tags?|(title|description|caption|prompt|usage_hint)s?)"};

constexpr std::array table_keys{
    R"(^tokenizer\.(ggml|huggingface|rwkv)\.)", R"(chat_templates?(\.|$))",
    R"((^|\.)(id2label|label2id|added_tokens(_decoder)?)(\.|$))", R"((^|\.)\w*special_tokens$)",
    R"(^(_quantization_metadata|weightcast\.types)$)"};

/// LLaVA and its kin load their encoders from these, and a modular pipeline its components.
constexpr std::array followed_places{R"(config(\.json)?: \w*(_tower|speech_encoder)$)",
                                     R"(modular_model_index\.json: )"};

// Values.

/// No shorter text can have an issuer's mark or be told from a word.
constexpr std::size_t shortest_random = 16;

/// Tokens with a known issuer's form. Only the last part of each pattern may be unbounded, or
/// finding all matches could take quadratic time.
constexpr std::array marked_credentials{
    R"((hf|api_org)_[A-Za-z0-9]{30,}|hf_(oauth|jwt)_[\w.-]{20,})",        // Hugging Face
    R"(wandb_v1_\w{30,})",                                                // Weights & Biases
    R"(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,})",  // GitHub, GitLab
    R"(\bsk-([A-Za-z0-9]{32,}|(proj|ant|svcacct|admin|or)-[\w-]{20,}))",  // OpenAI, Anthropic
    R"(\b(A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35}\b))",                       // Amazon, Google
    R"(\b((r8|gsk|rpa)_[A-Za-z0-9]{30,}|comfyui-[0-9a-f]{40,}))",         // Hosts of models
    R"(xox[abprs]-\d[\w-]{20,}|hooks\.slack\.com/services/[\w/]{30,})",   // Slack
    R"(discord(app)?\.com/api/webhooks/\d+/[\w-]{30,})",                  // Discord
    R"(eyJ(hbGciO|0eXAiO|raWQiO)[\w.-]{40,})",                            // JSON web tokens
    R"(-----BEGIN [A-Z ]{0,12}PRIVATE KEY-----[\w\s+/=\\]{16,}(-----END [A-Z ]{0,24}-----)?)"};

/// What stands where a credential would, in documentation and in what libraries have blanked.
constexpr std::array placeholders{R"(^(<.*>|\[.*\]|\$?\{.*|\$[A-Z_]+|%\w+%|[*x]+)$|\.\.\.)",
                                  R"(^(none|null|true|false|empty|include|same-origin)$)",
                                  R"(your|redacted|_here$|^(?-i:[A-Z_]+(TOKEN|KEY))$)"};

/// A character of a folder's name. Patterns match bytes, and those from 0x80 are other alphabets.
constexpr std::string_view name_character = R"([\w.\x80-\xFF-])";

/// Homes name a person, and so are private even in the middle of prose. {0} is `name_character`.
constexpr std::array home_folders{
    R"((/{0}+){{0,3}}/(homes?\d*|run/media)/{0}+)",
    // On Windows and macOS, a person's name may be several words.
    R"(((/{0}+){{0,3}}/Users/|[A-Za-z]:[\\/]+(?i:users|documents and settings)[\\/]+))"
    R"({0}+(( {0}+){{1,4}}[\\/]|( [A-Z]{0}+)*))"};

/// What instructions write in place of a person's name.
constexpr std::string_view nobodys_home =
    R"((?i)(home|users)[\\/]+(user(_?name)?|your\w*|you|me|public|shared|\.\.\.)([\\/]|$))";

/// The other ways in which local paths begin.
constexpr std::array local_roots{
    R"(/(root|mnt|media|Volumes|private|tmp|var|opt|srv|usr|data\d*|scratch|storage|net|nfs|nas)/)",
    R"(/(gpfs|lustre|fsx|cluster|projects?|work|workspace|content|kaggle|notebooks|app)/)",
    R"([A-Za-z]:[\\/]+{0}|\\\\({0}|[?$])+\\|~[a-z]*/{0})"};

// Files and folders.

struct PrivateName {
  FileKind kind;
  const char* names;
};

constexpr auto private_names = std::to_array<PrivateName>({
    {FileKind::secrets, R"(((hf|hub|access|api|auth|wandb)[_-]?)?token|stored_tokens|_netrc)"},
    {FileKind::secrets, R"(((hf|hub|access|api|auth)[_-]?token|token|api[_-]?keys?)\.txt)"},
    {FileKind::secrets, R"((secrets?|credentials)(\.(json|ya?ml|toml|txt|ini))?|kaggle\.json)"},
    {FileKind::secrets, R"(.*\.(env|pem|key|p12|pfx)|id_(rsa|dsa|ecdsa|ed25519)|rclone\.conf)"},
    {FileKind::run_log, R"((wandb|mlruns|swanlog|lightning_logs)/|events\.out\.tfevents\..*)"},
    {FileKind::training_state, R"((checkpoint-.*|global_step\d+|runs|logs|.*-state)/)"},
    {FileKind::training_state, R"((validation_images|model_cache|__pycache__)/)"},
    {FileKind::training_state,
     R"((optimizer|scheduler|scaler|sampler|rng_state|random_states|training_args)(_\d+)?)"
     R"(\.(bin|pt|pth|pkl|safetensors)|.*(_optim_states\.pt|\.pdopt)|trainer_state\.json)"},
    {FileKind::hidden, R"(\..*)"},
});

/// The hidden names that the Hub and git read.
constexpr std::string_view public_hidden_names =
    R"(^\.(gitattributes|gitignore|gitkeep|eval_results/)$)";

constexpr std::string_view vocabulary_files =
    R"((^|/)(\w*(tokenizer|tekken|vocab|merges|added_tokens|chat_template)\.(json|txt))"
    R"(|[^/]*\.(tiktoken|jinja|vocab|bpe))$)";

constexpr std::string_view binary_files =
    R"((?i)\.(png|jpe?g|gif|webp|avif|heic|bmp|tiff?|ico|exr|psd|pdf|ttf|otf|woff2?)"
    R"(|mp[34]|m4[av]|mov|avi|mkv|webm|wav|flac|ogg|opus|zip|tar|t?gz|bz2|xz|zst|7z|rar|whl)"
    R"(|model|spm|bin|pth?|pkl|np[yz]|parquet|arrow|so|dll|dylib|exe|pyc|wasm)$)";

/// Joins expressions as alternatives. Every group is made non-capturing, so that the tables can use
/// plain brackets.
std::string one_of(const auto& expressions) {
  std::string all = fmt::format("({})", fmt::join(expressions, "|"));
  for (std::size_t at = 0; (at = all.find('(', at)) != std::string::npos; ++at) {
    if (all[at + 1] != '?') all.insert(at + 1, "?:");
  }
  return all;
}

std::string one_of_paths(const auto& expressions) {
  return fmt::format(fmt::runtime(one_of(expressions)), name_character);
}

Pattern key_ending_in(std::string_view ending) {
  return Pattern(fmt::format("(?i)(?:{})$", ending));
}

using Groups = std::vector<std::string_view>;

/// Adds the last group of each match that `accepts` takes.
void add_matches(Groups& found, const Pattern& pattern, std::string_view text,
                 const auto& accepts) {
  while (const auto groups = pattern.groups_in(text)) {
    const std::string_view match = groups->back();
    if (accepts(*groups)) found.push_back(match);
    text.remove_prefix(static_cast<std::size_t>(match.data() - text.data()) + match.size());
  }
}

bool is_placeholder(std::string_view value) {
  static const Pattern placeholder("(?i)" + one_of(placeholders));
  return placeholder.found_in(value);
}

bool has_slash(std::string_view text) {
  return text.find_first_of("/\\") != std::string_view::npos;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

/// Whether a value has the form of a hash or a UUID.
bool looks_like_hash(std::string_view value) {
  static const Pattern hash(
      R"(^([\w:=-]*[A-Za-z0-9]{24}[\w:=-]*|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$)");
  return std::ranges::any_of(value, is_digit) && hash.found_in(value);
}

/// Generated text switches between digits, small letters and capitals far more often than words do.
bool looks_random(std::string_view value) {
  std::size_t switches = 0;
  for (std::size_t i = 1; i < value.size(); ++i) {
    const char before = value[i - 1];
    const char here = value[i];
    if (is_digit(before) != is_digit(here) || (is_lower(before) && is_upper(here))) ++switches;
  }
  return (4 * switches >= value.size() && std::ranges::any_of(value, is_digit)) ||
         looks_like_hash(value);
}

/// The values of the lines "key: value" and "key = value" that `accepts` takes.
Groups settings_in(std::string_view text, bool (*accepts)(std::string_view, std::string_view)) {
  static const Pattern line(R"((?m)^[ \t-]*["']?([\w.-]+)["']?[ \t]*[:=][ \t]*)"
                            R"(["']?([^\s"'][^\n"']{5,}?)["']?[ \t\r]*(?: #[^\n]*)?$)");
  Groups found;
  add_matches(found, line, text, [&](const Groups& groups) {
    return !is_free_text(groups[0]) && accepts(groups[0], groups[1]);
  });
  return found;
}

}  // namespace

bool is_free_text(std::string_view key) {
  static const Pattern free_text = key_ending_in(one_of(free_text_keys));
  return free_text.found_in(key);
}

bool is_table(std::string_view key) {
  static const Pattern table(one_of(table_keys));
  return table.found_in(key);
}

bool is_credential(std::string_view key, std::string_view value) {
  static const Pattern certain = key_ending_in(one_of(credential_keys));
  static const Pattern doubtful = key_ending_in(one_of(doubtful_keys));
  if (value.empty()) return false;
  if (certain.found_in(key)) return !is_placeholder(value);
  return doubtful.found_in(key) && looks_like_hash(value);
}

bool is_local_path(std::string_view key, std::string_view value) {
  if (!has_slash(value)) return false;
  static const Pattern rooted(fmt::format(R"(^(file:///?)?({}|{})[^\n]*$)",
                                          one_of_paths(home_folders), one_of_paths(local_roots)));
  static const Pattern absolute(fmt::format(R"(^/{}+/[^\n]*$)", name_character));
  static const Pattern of_a_file(R"(/[^/]+\.[A-Za-z]+$)");
  static const Pattern path_key = key_ending_in(one_of(path_keys));
  return rooted.found_in(value) ||
         (absolute.found_in(value) && (path_key.found_in(key) || of_a_file.found_in(value)));
}

bool is_followed_by_loaders(std::string_view place) {
  static const Pattern followed(one_of(followed_places));
  return followed.found_in(place);
}

bool is_workflow(std::string_view key, std::string_view value) {
  if (!value.starts_with('{')) return false;
  static const Pattern graph_key = key_ending_in("(^|[._])(workflow|prompt)");
  return graph_key.found_in(key);
}

bool has_credential_in_binary(std::string_view bytes) {
  // In a pickle, a key is followed by a memo opcode, then by its value's opcode and length.
  static const Pattern pickled(fmt::format(
      R"((?i:{})(?:q.|r....|\x94)(?:X....|\x8c.)([\w+/=-]{{8,}}))", one_of(credential_keys)));
  Groups found = marked_credentials_in(bytes);
  add_matches(found, pickled, bytes,
              [](const Groups& groups) { return !is_placeholder(groups[0]); });
  return !found.empty();
}

std::vector<std::string_view> marked_credentials_in(std::string_view text) {
  if (text.size() < shortest_random) return {};
  static const Pattern marked(fmt::format("({})", one_of(marked_credentials)));
  static const Pattern crossed_out("(?i)x{12}");
  std::vector<std::string_view> found;
  add_matches(found, marked, text,
              [](const auto& groups) { return !crossed_out.found_in(groups[0]); });
  return found;
}

std::vector<std::string_view> credentials_in(std::string_view text) {
  if (text.size() < shortest_random) return {};
  static const Pattern after_key(
      fmt::format(R"((?i)({}|{})[\\"'\]]*[ \t:=]+[\\"']*([^\s"'`\\&,;()<>\[\]]{{{},}}\b=*))",
                  one_of(credential_keys), one_of(doubtful_keys), shortest_random));
  static const Pattern password_in_url(R"(://[\w.%-]+:([^\s/@"']+)@[\w-]+\.[A-Za-z1-9])");

  Groups found = marked_credentials_in(text);
  add_matches(found, after_key, text, [](const Groups& groups) {
    return looks_random(groups[1]) && is_credential(groups[0], groups[1]);
  });
  add_matches(found, password_in_url, text, [](const Groups& groups) {
    return std::ranges::any_of(groups[0], is_digit) && !is_placeholder(groups[0]);
  });
  return found;
}

std::vector<std::string_view> home_paths_in(std::string_view text) {
  if (!has_slash(text)) return {};
  static const std::string home = one_of_paths(home_folders);
  static const Pattern bare(
      fmt::format(R"((?:^|[^\w/~]|file://)({}(?:[^\s"'`<>,;)]*[^\s"'`<>,;).])?))", home));
  static const Pattern quoted(fmt::format(R"(["']({}[^"'\n]*?)\\?["'])", home));
  const auto names_a_person = [](const Groups& groups) {
    static const Pattern nobody(nobodys_home);
    return !nobody.found_in(groups[0]);
  };
  Groups found;
  add_matches(found, bare, text, names_a_person);
  if (!found.empty()) add_matches(found, quoted, text, names_a_person);
  return found;
}

std::vector<std::string_view> credentials_in_settings(std::string_view text) {
  return settings_in(text, is_credential);
}

std::vector<std::string_view> local_paths_in_settings(std::string_view text) {
  return settings_in(text, is_local_path);
}

std::string cached_repository(std::string_view path) {
  static const Pattern folder(R"(models--([\w.-]+?)--([\w.-]+)[/\\])");
  const auto groups = folder.groups_in(path);
  return groups ? fmt::to_string(fmt::join(*groups, "/")) : "";
}

std::optional<PrivateFile> private_file(std::string_view path) {
  static const Pattern is_public(public_hidden_names);
  static const std::vector<Pattern> patterns = [] {
    std::vector<Pattern> all;
    for (const PrivateName& row : private_names) all.emplace_back(fmt::format("^({})$", row.names));
    return all;
  }();
  std::optional<PrivateFile> found;
  for (std::size_t start = 0; start < path.size();) {
    // A folder's name keeps its slash.
    const std::size_t end = std::min(path.find('/', start), path.size() - 1) + 1;
    const std::string_view name = path.substr(start, end - start);
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      if (!patterns[i].found_in(name) || is_public.found_in(name)) continue;
      const FileKind kind = private_names[i].kind;
      const bool needs_naming = kind == FileKind::secrets || kind == FileKind::hidden;
      found = {kind, found && !needs_naming ? found->offset : start};
      break;
    }
    start = end;
  }
  return found;
}

bool is_vocabulary_file(std::string_view path) {
  static const Pattern vocabulary(vocabulary_files);
  return vocabulary.found_in(path);
}

bool is_binary_file(std::string_view path) {
  static const Pattern binary(binary_files);
  return binary.found_in(path);
}

}  // namespace weightcast::private_data
