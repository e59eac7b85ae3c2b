// Where the libraries are that Yali loads on demand.
#ifndef YALI_BASE_PLUGINS_H_
#define YALI_BASE_PLUGINS_H_

#include <string>
#include <string_view>
#include <vector>

namespace yali {

// yali/ beside the file that holds this code; and, if that file is in Bazel's output tree, the folder of `package`
// there. Each ends in a slash.
std::vector<std::string> PluginFolders(std::string_view package);

// The paths of the shared libraries in this process.
std::vector<std::string> LoadedLibraries();

}  // namespace yali

#endif  // YALI_BASE_PLUGINS_H_
