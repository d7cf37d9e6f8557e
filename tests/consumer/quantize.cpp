#include <weightcast/weightcast.h>

#include <iostream>

int main(int count, char** arguments) {
  if (count != 3) return 2;
  try {
    const weightcast::Model model = weightcast::open(arguments[1]);
    const weightcast::Summary summary = weightcast::convert(model, arguments[2], {.type = "q8_0"});
    std::cout << "relative error " << summary.total.relative_error() << '\n';
  } catch (const weightcast::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
