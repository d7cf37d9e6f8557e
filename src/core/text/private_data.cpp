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
    R"(secret|passw(or)?d|passphrase|credentials?|authorization)"};

/// These keys hold a credential only if the value looks random, as that of `bos_token` does not.
/// `widgets_values` is where ComfyUI lists a node's settings without their names.
constexpr std::array doubtful_keys{"token|key|auth|cookie|widgets_values"};

constexpr std::array path_keys{
    "(path|dir|directory|folder|file|root|ckpt|checkpoint|resume|data|dataset|output)s?"};

constexpr std::array table_keys{R"(^tokenizer\.(ggml|huggingface|rwkv)\.)", R"(chat_template)",
                                R"((^|\.)(id2label|label2id|added_tokens\w*)(\.|$))",
                                R"((^|\.)\w*special_tokens$)",
                                R"(^(_quantization_metadata|weightcast\.types)$)"};

/// LLaVA and its kin load their encoders from these, and a modular pipeline its components.
constexpr std::array followed_places{R"(config(\.json)?: \w*(_tower|speech_encoder)$)",
                                     R"(modular_model_index\.json: )"};

// Values.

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

/// Folders whose next level names a person, so that they are private even in the middle of prose.
constexpr std::array home_folders{
    R"((/mnt/[a-z]|/var|/export|/data|/nfs)?/(home|Users)/\w)",
    R"(/(run/media|root|content/g?drive)/)",
    R"([A-Za-z]:[\\/]+(?i:users|documents and settings)[\\/]+(\w+ \w+[\\/])?)"};

/// The other ways in which local paths begin.
constexpr std::array local_roots{
    R"(/(mnt|media|Volumes|private|tmp|var|opt|srv|usr|data\d*|scratch|storage|net|nfs|nas)/)",
    R"(/(gpfs|lustre|fsx|cluster|projects?|work|workspace|content|kaggle|notebooks|app)/)",
    R"([A-Za-z]:[\\/]+[\w.]|\\\\[\w.?$-]+\\)"};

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

/// Joins expressions as alternatives. Every group is made non-capturing, so that the tables can use
/// plain brackets.
std::string one_of(const auto& expressions) {
  std::string all = fmt::format("({})", fmt::join(expressions, "|"));
  for (std::size_t at = 0; (at = all.find('(', at)) != std::string::npos; ++at) {
    if (all[at + 1] != '?') all.insert(at + 1, "?:");
  }
  return all;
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

bool has_digit(std::string_view text) {
  return text.find_first_of("0123456789") != std::string_view::npos;
}

}  // namespace

bool is_table(std::string_view key) {
  static const Pattern table(one_of(table_keys));
  return table.found_in(key);
}

bool is_credential(std::string_view key, std::string_view value) {
  static const Pattern certain = key_ending_in(one_of(credential_keys));
  static const Pattern doubtful = key_ending_in(one_of(doubtful_keys));
  static const Pattern random(
      R"(^([\w:=-]*[A-Za-z0-9]{24}[\w:=-]*|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$)");
  if (value.empty()) return false;
  if (certain.found_in(key)) return !is_placeholder(value);
  return doubtful.found_in(key) && has_digit(value) && random.found_in(value);
}

bool is_local_path(std::string_view key, std::string_view value) {
  static const Pattern rooted(fmt::format(R"(^(file:///?)?({}|{}|~[a-z]*/[\w.])[^\n]*$)",
                                          one_of(home_folders), one_of(local_roots)));
  static const Pattern absolute(R"(^/[\w.-]+/[^\n]*$)");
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
  static const Pattern graph_key = key_ending_in("(^|[._])(workflow|prompt)");
  return value.starts_with('{') && graph_key.found_in(key);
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
  static const Pattern marked(fmt::format("({})", one_of(marked_credentials)));
  static const Pattern crossed_out("(?i)x{12}");
  std::vector<std::string_view> found;
  add_matches(found, marked, text,
              [](const auto& groups) { return !crossed_out.found_in(groups[0]); });
  return found;
}

std::vector<std::string_view> credentials_in(std::string_view text) {
  static const std::string keys = one_of(credential_keys) + "|" + one_of(doubtful_keys);
  static const std::string value = R"(\\?(["']?)([^\s"'\\&,;)]{6,}))";
  static const std::array settings{
      Pattern(fmt::format(R"((?i)({})\\?["']?\]?[ \t]*[:=][ \t]*{})", keys, value)),
      Pattern(fmt::format(R"((?i)--[\w-]*?({}) +{})", keys, value))};
  static const Pattern password_in_url(R"(://[\w.%-]+:([^\s/@"']+)@)");
  static const Pattern header(R"(Bearer ([\w.~+/-]{20,}))");
  // Without quotes, a value may as well be a word of prose or a variable in code.
  static const Pattern literal(R"(^[\w+/=!@#-]{8,}$)");

  Groups found = marked_credentials_in(text);
  for (const Pattern& setting : settings) {
    add_matches(found, setting, text, [](const Groups& groups) {
      const bool is_quoted = !groups[1].empty();
      return (is_quoted || (has_digit(groups[2]) && literal.found_in(groups[2]))) &&
             is_credential(groups[0], groups[2]);
    });
  }
  const auto is_real = [](const Groups& groups) {
    return has_digit(groups[0]) && !is_placeholder(groups[0]);
  };
  add_matches(found, password_in_url, text, is_real);
  add_matches(found, header, text, is_real);
  return found;
}

std::vector<std::string_view> local_paths_in(std::string_view text) {
  static const std::string homes = one_of(home_folders);
  static const std::string roots = fmt::format("(?:{}|{})", homes, one_of(local_roots));
  static const std::string rest = R"((?:[^\s"'`<>,;)]*[^\s"'`<>,;).])?)";
  // Prose may tell its reader where to put a file, so most paths count only as a setting's value.
  static const std::array places{
      Pattern(fmt::format(R"((?:^|[^\w/~]|file://)({}{}))", homes, rest)),
      Pattern(fmt::format(R"(["']({}[^"'\n]*?)\\?["'])", roots)),
      Pattern(
          fmt::format(R"((?:=|--[\w-]+ |(?:{}|_model): )({}{}))", one_of(path_keys), roots, rest))};
  Groups found;
  for (const Pattern& place : places) {
    add_matches(found, place, text, [](const Groups& /*groups*/) { return true; });
  }
  return found;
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

}  // namespace weightcast::private_data
