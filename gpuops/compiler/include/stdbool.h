// bool, true and false are part of C++.
