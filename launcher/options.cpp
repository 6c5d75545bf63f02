#include "launcher/options.hpp"

#include <wordexp.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "base/text.hpp"
#include "launcher/failure.hpp"

namespace mprt::launcher {
namespace {

using Value = const std::string&;

std::uint32_t count_in(Value value, std::uint32_t least, std::uint32_t most,
                       const char* unit = "") {
  const auto count = parse_count(value);
  if (!count || *count < least || *count > most) {
    refuse("{} is not a whole number{} from {} to {}.", quote(value), unit, least, most);
  }
  return static_cast<std::uint32_t>(*count);
}

std::chrono::seconds seconds_from(Value value, std::uint32_t least) {
  constexpr std::uint32_t a_year = 366 * 24 * 3600;
  return std::chrono::seconds(count_in(value, least, a_year, " of seconds"));
}

template <class Meaning>
Meaning choose(Value value, std::initializer_list<std::pair<const char*, Meaning>> choices) {
  std::vector<std::string> names;
  for (const auto& [name, meaning] : choices) {
    if (lowercase(value) == name) return meaning;
    names.emplace_back(name);
  }
  refuse("{} is not one of {}.", quote(value), join(names, ", "));
}

/// `other` is one more name, which stands for `its_level`.
Level level_in(Value value, const char* other, Level its_level) {
  using enum Level;
  return choose<Level>(value, {{other, its_level},
                               {"hwthread", hwthread},
                               {"core", core},
                               {"l3cache", l3cache},
                               {"numa", numa},
                               {"package", package},
                               {"socket", package}});
}

void bind_to(Options& options, Value value) {
  const std::size_t allowance = value.find(":overload-allowed");  // It always is.
  options.binding.bind_to = level_in(value.substr(0, allowance), "none", Level::none);
}

void map_by(Options& options, Value value) {
  const std::vector<std::string> parts = split(lowercase(value), ':');
  auto part = parts.begin();
  if (parts.size() >= 3 && parts[0] == "ppr" && parts[2] == "node") {
    options.ranks_per_host = count_in(parts[1], 1, max_ranks_per_host);
    part += 2;
  } else if (*part == "node") {
    options.map_by_node = true;
  } else if (*part != "slot") {
    options.binding.map_by = level_in(*part, "node", Level::automatic);
  }
  while (++part != parts.end()) {
    if (part->starts_with("pe=")) {
      options.binding.cpus_per_rank = count_in(part->substr(3), 1, 4096);
    } else if (*part != "oversubscribe") {
      refuse("{} is not understood. Only pe=N may follow the colon.", quote(*part));
    }
  }
}

void export_variable(Options& options, Value value) {
  const std::size_t equals = value.find('=');
  if (value.empty() || equals == 0) refuse("{} is neither NAME nor NAME=VALUE.", quote(value));
  const char* inherited = std::getenv(value.c_str());
  auto& environment = options.commands.back().program.environment;
  if (equals != std::string::npos) {
    environment.push_back(value);
  } else if (inherited != nullptr) {
    environment.push_back(value + "=" + inherited);
  } else {
    refuse("{} is not set here. Set it, or write NAME=VALUE.", quote(value));
  }
}

void add_hosts(Options& options, const Hosts& hosts) {
  Hosts& list = options.commands.back().hosts;
  list.insert(list.end(), hosts.begin(), hosts.end());
}

Value not_empty(Value value) {
  if (trim(value).empty()) refuse("the value is empty.");
  return value;
}

void set_remote_shell(Options& options, Value value) {
  wordexp_t words{};
  const bool sound = ::wordexp(value.c_str(), &words, WRDE_NOCMD) == 0 && words.we_wordc > 0;
  if (sound) options.remote_shell.assign(words.we_wordv, words.we_wordv + words.we_wordc);
  ::wordfree(&words);
  if (!sound) {
    refuse("{} is not a command with arguments. Put anything more in a script.", quote(value));
  }
}

struct Flag {
  const char* names;  // The first is shown. One dash or two may go before any.
  const char* value;  // Empty if it takes none.
  const char* help;   // Empty if it is accepted only for other launchers' sake.
  void (*apply)(Options&, Value);
};

// clang-format off
constexpr Flag flags[] = {
  {"n np c", "N", "run N ranks (default: one for each slot)",
   [](Options& o, Value v) { o.commands.back().count = count_in(v, 1, max_ranks); }},
  {"hosts H host", "A:2,B", "run on these hosts, each with its number of slots",
   [](Options& o, Value v) { add_hosts(o, parse_host_list(v)); }},
  {"hostfile machinefile f", "FILE", "read the hosts from lines of HOST, HOST:2 or HOST slots=2",
   [](Options& o, Value v) { add_hosts(o, read_host_file(v)); }},
  {"ppn N npernode", "N", "give every host N slots",
   [](Options& o, Value v) { o.ranks_per_host = count_in(v, 1, max_ranks_per_host); }},
  {"remote-shell", "COMMAND", "reach a host by `COMMAND HOST ...` (default: ssh, or srun)",
   set_remote_shell},
  {"host-timeout", "SECONDS", "give up a host that is silent for so long (default: 30)",
   [](Options& o, Value v) { o.host_timeout = seconds_from(v, 3); }},
  {"x", "NAME[=VALUE]", "pass a variable to the ranks; MPRT_* always are", export_variable},
  {"wdir wd", "DIRECTORY", "run the program there",
   [](Options& o, Value v) { o.commands.back().program.directory = not_empty(v); }},
  {"bind-to", "LEVEL", "none, hwthread, core, l3cache, numa or package", bind_to},
  {"map-by", "LEVEL[:pe=N]", "slot, node or a level in turn, with N cores for each rank", map_by},
  {"tag-output", "", "begin each line of output with its rank",
   [](Options& o, Value) { o.tag_output = true; }},
  {"timeout", "SECONDS", "end the job after so long, with status 124",
   [](Options& o, Value v) { o.timeout = seconds_from(v, 0); }},
  {"report", "", "at the end, show bindings, routes and traffic",
   [](Options& o, Value) { o.report = true; }},
  {"trace", "FILE", "write a timeline that Perfetto opens",
   [](Options& o, Value v) { o.trace_file = not_empty(v); }},
  {"on-deadlock", "ACTION", "abort (default), wait for a debugger, or ignore",
   [](Options& o, Value v) {
     using enum OnDeadlock;
     o.on_deadlock = choose<OnDeadlock>(v, {{"abort", abort}, {"wait", wait}, {"ignore", ignore}});
   }},
  {"help h", "", "show this text", [](Options& o, Value) { o.help = true; }},
  {"version V", "", "show the version", [](Options& o, Value) { o.version = true; }},
  {"oversubscribe allow-run-as-root", "", "", [](Options&, Value) {}},
};
// clang-format on

std::string with_dashes(const std::string& name) { return (name.size() == 1 ? "-" : "--") + name; }

const Flag& find_flag(const std::string& written) {
  const std::string name = written.substr(written.starts_with("--") ? 2 : 1);
  std::vector<std::string> known;
  for (const Flag& flag : flags) {
    for (const std::string& each : split(flag.names, ' ')) {
      if (each == name) return flag;
      known.push_back(each);
    }
  }
  if (name == "mca" || name == "gmca") {
    refuse(
        "{} is Open MPI's. mprt takes variables, such as -x MPRT_BTL=tcp,self; mpinfo lists them.",
        quote(written));
  }
  if (name == "env" || name == "genv") {
    refuse("{} is MPICH's. Write -x NAME=VALUE.", quote(written));
  }
  const std::string near = nearest(name, known);
  if (near.empty()) refuse("unknown option {}. See `mprun --help`.", quote(written));
  refuse("unknown option {}. The nearest is {}; see `mprun --help`.", quote(written),
         with_dashes(near));
}

using Words = std::span<const std::string>;

const std::string& take(Words& words) {
  const std::string& first = words.front();
  words = words.subspan(1);
  return first;
}

void parse_flag(Options& options, Words& words) {
  const std::string& word = take(words);
  const std::size_t equals = word.find('=');
  const std::string written = word.substr(0, equals);
  const Flag& flag = find_flag(written);
  const bool takes_value = *flag.value != '\0';
  if (!takes_value && equals != std::string::npos) refuse("{} takes no value.", written);
  if (takes_value && equals == std::string::npos && words.empty()) {
    refuse("{} needs a value: {} {}.", written, written, flag.value);
  }
  const std::string value = equals != std::string::npos ? word.substr(equals + 1)
                            : takes_value               ? take(words)
                                                        : "";
  try {
    flag.apply(options, value);
  } catch (const Failure& failure) {
    refuse("{}: {}", written, failure.what());
  }
}

}  // namespace

Options parse_options(const std::vector<std::string>& words) {
  Options options;
  for (Words rest = words;; take(rest)) {
    // The first program's variables and directory are the defaults of the others.
    Command command;
    if (!options.commands.empty()) command.program = options.commands.front().program;
    command.program.arguments.clear();
    options.commands.push_back(command);

    while (!rest.empty() && rest[0].starts_with('-') && rest[0] != "--") parse_flag(options, rest);
    if (options.help || options.version) return options;
    if (!rest.empty() && rest[0] == "--") take(rest);

    auto& arguments = options.commands.back().program.arguments;
    while (!rest.empty() && rest[0] != ":") arguments.push_back(take(rest));
    if (arguments.empty()) refuse("no program to run. Try `mprun -n 4 ./app`, or `mprun --help`.");
    if (rest.empty()) return options;
  }
}

std::string help_text() {
  std::string text =
      "Usage: mprun [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM ...]...\n"
      "Runs a program as the ranks of one job, on this host or on many.\n\n";
  for (const Flag& flag : flags) {
    const std::string usage = with_dashes(split(flag.names, ' ').front()) + " " + flag.value;
    if (*flag.help != '\0') text += fmt::format("  {:<24}{}\n", usage, flag.help);
  }
  return text + R"(
Examples:
  mprun -n 4 ./app input.dat          four ranks on this host
  mprun --hosts a:8,b:8 ./app         sixteen ranks on two hosts, through ssh
  salloc -N 4 mprun ./app             a rank for each task of a Slurm allocation
  mprun -n 1 ./leader : -n 7 ./worker two programs in one job
  mprun -n 2 --map-by numa:pe=4 ./app two ranks with four cores each, for threads

The exit status is that of the first rank that failed. `man mprun` has the rest.
)";
}

}  // namespace mprt::launcher
