<!-- A twelve-joint quadruped of 11 kg, with bare motors and no floor. Its knees cannot straighten. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.004"/>
  <default>
    <joint axis="0 1 0" damping="0.1" armature="0.01"/>
    <geom type="capsule" rgba="0.3 0.32 0.36 1" conaffinity="0"/>
    <motor ctrlrange="-24 24"/>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.45">
      <freejoint/>
      <geom type="box" size="0.2 0.07 0.045" mass="5" rgba="0.95 0.6 0.15 1"/>
      <body name="front_left_hip" pos="0.19 0.06 0">
        <joint name="front_left_abduct" axis="1 0 0" range="-0.7 0.7"/>
        <geom fromto="0 0 0 0 0.05 0" size="0.035" mass="0.5" contype="0"/>
        <body name="front_left_thigh" pos="0 0.07 0">
          <joint name="front_left_swing" range="-0.8 2.8"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.02" mass="0.8"/>
          <body name="front_left_shin" pos="0 0 -0.2">
            <joint name="front_left_knee" range="-2.7 -0.8"/>
            <geom fromto="0 0 0 0 0 -0.18" size="0.012" mass="0.15"/>
            <geom type="sphere" pos="0 0 -0.2" size="0.022" mass="0.05" rgba="0.1 0.1 0.1 1"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.19 -0.06 0">
        <joint name="front_right_abduct" axis="1 0 0" range="-0.7 0.7"/>
        <geom fromto="0 0 0 0 -0.05 0" size="0.035" mass="0.5" contype="0"/>
        <body name="front_right_thigh" pos="0 -0.07 0">
          <joint name="front_right_swing" range="-0.8 2.8"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.02" mass="0.8"/>
          <body name="front_right_shin" pos="0 0 -0.2">
            <joint name="front_right_knee" range="-2.7 -0.8"/>
            <geom fromto="0 0 0 0 0 -0.18" size="0.012" mass="0.15"/>
            <geom type="sphere" pos="0 0 -0.2" size="0.022" mass="0.05" rgba="0.1 0.1 0.1 1"/>
          </body>
        </body>
      </body>
      <body name="hind_left_hip" pos="-0.19 0.06 0">
        <joint name="hind_left_abduct" axis="1 0 0" range="-0.7 0.7"/>
        <geom fromto="0 0 0 0 0.05 0" size="0.035" mass="0.5" contype="0"/>
        <body name="hind_left_thigh" pos="0 0.07 0">
          <joint name="hind_left_swing" range="-0.8 2.8"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.02" mass="0.8"/>
          <body name="hind_left_shin" pos="0 0 -0.2">
            <joint name="hind_left_knee" range="-2.7 -0.8"/>
            <geom fromto="0 0 0 0 0 -0.18" size="0.012" mass="0.15"/>
            <geom type="sphere" pos="0 0 -0.2" size="0.022" mass="0.05" rgba="0.1 0.1 0.1 1"/>
          </body>
        </body>
      </body>
      <body name="hind_right_hip" pos="-0.19 -0.06 0">
        <joint name="hind_right_abduct" axis="1 0 0" range="-0.7 0.7"/>
        <geom fromto="0 0 0 0 -0.05 0" size="0.035" mass="0.5" contype="0"/>
        <body name="hind_right_thigh" pos="0 -0.07 0">
          <joint name="hind_right_swing" range="-0.8 2.8"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.02" mass="0.8"/>
          <body name="hind_right_shin" pos="0 0 -0.2">
            <joint name="hind_right_knee" range="-2.7 -0.8"/>
            <geom fromto="0 0 0 0 0 -0.18" size="0.012" mass="0.15"/>
            <geom type="sphere" pos="0 0 -0.2" size="0.022" mass="0.05" rgba="0.1 0.1 0.1 1"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="front_left_abduct"/><motor joint="front_left_swing"/><motor joint="front_left_knee"/>
    <motor joint="front_right_abduct"/><motor joint="front_right_swing"/><motor joint="front_right_knee"/>
    <motor joint="hind_left_abduct"/><motor joint="hind_left_swing"/><motor joint="hind_left_knee"/>
    <motor joint="hind_right_abduct"/><motor joint="hind_right_swing"/><motor joint="hind_right_knee"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 0.301 1 0 0 0  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6"/>
  </keyframe>
</mujoco>
