# The native parts. scripts/native.mjs runs this through cmake-js, which supplies the Node-API headers.
cmake_minimum_required(VERSION 3.22)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS package.json)
file(READ package.json package)
string(JSON version GET "${package}" version)
string(JSON description GET "${package}" description)
project(logos_agent VERSION ${version} DESCRIPTION "${description}" LANGUAGES C CXX)

option(AGENT_DECLARE_DEPENDENCIES "Declare the three stock modules, for hosts that enforce an access policy" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/out)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/out)
# The binaries hold no path of this checkout, so they work from any folder and every build gives the same bytes.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH $ORIGIN)
add_compile_options(-Wall -Wextra -Wpedantic -Werror -ffile-prefix-map=${CMAKE_SOURCE_DIR}=.)

find_package(Threads REQUIRED)
add_subdirectory(native)

find_package(Qt6 6.4 COMPONENTS Core Network RemoteObjects)
if(Qt6_FOUND)
  add_subdirectory(module)
else()
  message(WARNING "Qt 6 with Remote Objects was not found, so only the C library is built.")
endif()
