<?xml version="1.0"?>
<!-- The quadruped of quadruped.xml. As a URDF it has no free joint, motors or pose to start from. -->
<robot name="quadruped">
  <link name="trunk">
    <inertial><origin xyz="0 0 0"/><mass value="5"/><inertia ixx="0.0115" iyy="0.07" izz="0.075" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.4 0.14 0.09"/></geometry></collision>
  </link>
  <link name="front_left_hip">
    <inertial><origin xyz="0 0.025 0"/><mass value="0.5"/><inertia ixx="0.0006" iyy="0.0003" izz="0.0006" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0.025 0"/><geometry><sphere radius="0.04"/></geometry></collision>
  </link>
  <joint name="front_left_abduct" type="revolute">
    <parent link="trunk"/><child link="front_left_hip"/><origin xyz="0.19 0.06 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="24" velocity="25"/>
  </joint>
  <link name="front_left_thigh">
    <inertial><origin xyz="0 0 -0.1"/><mass value="0.8"/><inertia ixx="0.0035" iyy="0.0035" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.1"/><geometry><box size="0.04 0.03 0.2"/></geometry></collision>
  </link>
  <joint name="front_left_swing" type="revolute">
    <parent link="front_left_hip"/><child link="front_left_thigh"/><origin xyz="0 0.07 0"/><axis xyz="0 1 0"/>
    <limit lower="-0.8" upper="2.8" effort="24" velocity="25"/>
  </joint>
  <link name="front_left_shin">
    <inertial><origin xyz="0 0 -0.12"/><mass value="0.2"/><inertia ixx="0.001" iyy="0.001" izz="3e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.09"/><geometry><box size="0.02 0.02 0.18"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><sphere radius="0.022"/></geometry></collision>
  </link>
  <joint name="front_left_knee" type="revolute">
    <parent link="front_left_thigh"/><child link="front_left_shin"/><origin xyz="0 0 -0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="-0.8" effort="24" velocity="25"/>
  </joint>
  <link name="front_right_hip">
    <inertial><origin xyz="0 -0.025 0"/><mass value="0.5"/><inertia ixx="0.0006" iyy="0.0003" izz="0.0006" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 -0.025 0"/><geometry><sphere radius="0.04"/></geometry></collision>
  </link>
  <joint name="front_right_abduct" type="revolute">
    <parent link="trunk"/><child link="front_right_hip"/><origin xyz="0.19 -0.06 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="24" velocity="25"/>
  </joint>
  <link name="front_right_thigh">
    <inertial><origin xyz="0 0 -0.1"/><mass value="0.8"/><inertia ixx="0.0035" iyy="0.0035" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.1"/><geometry><box size="0.04 0.03 0.2"/></geometry></collision>
  </link>
  <joint name="front_right_swing" type="revolute">
    <parent link="front_right_hip"/><child link="front_right_thigh"/><origin xyz="0 -0.07 0"/><axis xyz="0 1 0"/>
    <limit lower="-0.8" upper="2.8" effort="24" velocity="25"/>
  </joint>
  <link name="front_right_shin">
    <inertial><origin xyz="0 0 -0.12"/><mass value="0.2"/><inertia ixx="0.001" iyy="0.001" izz="3e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.09"/><geometry><box size="0.02 0.02 0.18"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><sphere radius="0.022"/></geometry></collision>
  </link>
  <joint name="front_right_knee" type="revolute">
    <parent link="front_right_thigh"/><child link="front_right_shin"/><origin xyz="0 0 -0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="-0.8" effort="24" velocity="25"/>
  </joint>
  <link name="hind_left_hip">
    <inertial><origin xyz="0 0.025 0"/><mass value="0.5"/><inertia ixx="0.0006" iyy="0.0003" izz="0.0006" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0.025 0"/><geometry><sphere radius="0.04"/></geometry></collision>
  </link>
  <joint name="hind_left_abduct" type="revolute">
    <parent link="trunk"/><child link="hind_left_hip"/><origin xyz="-0.19 0.06 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="24" velocity="25"/>
  </joint>
  <link name="hind_left_thigh">
    <inertial><origin xyz="0 0 -0.1"/><mass value="0.8"/><inertia ixx="0.0035" iyy="0.0035" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.1"/><geometry><box size="0.04 0.03 0.2"/></geometry></collision>
  </link>
  <joint name="hind_left_swing" type="revolute">
    <parent link="hind_left_hip"/><child link="hind_left_thigh"/><origin xyz="0 0.07 0"/><axis xyz="0 1 0"/>
    <limit lower="-0.8" upper="2.8" effort="24" velocity="25"/>
  </joint>
  <link name="hind_left_shin">
    <inertial><origin xyz="0 0 -0.12"/><mass value="0.2"/><inertia ixx="0.001" iyy="0.001" izz="3e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.09"/><geometry><box size="0.02 0.02 0.18"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><sphere radius="0.022"/></geometry></collision>
  </link>
  <joint name="hind_left_knee" type="revolute">
    <parent link="hind_left_thigh"/><child link="hind_left_shin"/><origin xyz="0 0 -0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="-0.8" effort="24" velocity="25"/>
  </joint>
  <link name="hind_right_hip">
    <inertial><origin xyz="0 -0.025 0"/><mass value="0.5"/><inertia ixx="0.0006" iyy="0.0003" izz="0.0006" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 -0.025 0"/><geometry><sphere radius="0.04"/></geometry></collision>
  </link>
  <joint name="hind_right_abduct" type="revolute">
    <parent link="trunk"/><child link="hind_right_hip"/><origin xyz="-0.19 -0.06 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="24" velocity="25"/>
  </joint>
  <link name="hind_right_thigh">
    <inertial><origin xyz="0 0 -0.1"/><mass value="0.8"/><inertia ixx="0.0035" iyy="0.0035" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.1"/><geometry><box size="0.04 0.03 0.2"/></geometry></collision>
  </link>
  <joint name="hind_right_swing" type="revolute">
    <parent link="hind_right_hip"/><child link="hind_right_thigh"/><origin xyz="0 -0.07 0"/><axis xyz="0 1 0"/>
    <limit lower="-0.8" upper="2.8" effort="24" velocity="25"/>
  </joint>
  <link name="hind_right_shin">
    <inertial><origin xyz="0 0 -0.12"/><mass value="0.2"/><inertia ixx="0.001" iyy="0.001" izz="3e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.09"/><geometry><box size="0.02 0.02 0.18"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><sphere radius="0.022"/></geometry></collision>
  </link>
  <joint name="hind_right_knee" type="revolute">
    <parent link="hind_right_thigh"/><child link="hind_right_shin"/><origin xyz="0 0 -0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="-0.8" effort="24" velocity="25"/>
  </joint>
</robot>
