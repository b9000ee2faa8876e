# For a build by pip, whose user has not read about CMake: names all that the system lacks at once.

set(lacking)
foreach(need nlohmann/json.hpp=nlohmann-json3-dev xxhash.h=libxxhash-dev zip.h=libzip-dev
             zlib.h=zlib1g-dev)
  string(REPLACE "=" ";" need ${need})
  list(POP_FRONT need header package)
  unset(folder)
  find_path(folder ${header} NO_CACHE)
  if(NOT folder)
    list(APPEND lacking ${package})
  endif()
endforeach()
find_package(Python QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  list(APPEND lacking python3-dev)
endif()
if(lacking)
  list(JOIN lacking " " lacking)
  message(FATAL_ERROR "Ballast needs headers that this system lacks. On Debian or Ubuntu, run:\n"
                      "  apt-get install ${lacking}")
endif()
